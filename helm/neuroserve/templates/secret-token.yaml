{{- $name := include "neuroserve.tokenSecret" . }}
{{- if and $name (not .Values.auth.token.existingSecret) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "neuroserve.metadata" (list . "-token" "server") | nindent 2 }}
data:
  tokens: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "tokens" (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
