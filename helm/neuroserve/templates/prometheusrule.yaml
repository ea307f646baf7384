{{- if .Values.monitoring.rules }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "neuroserve.metadata" (list . "" "monitoring") | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- $release := printf "namespace=%q, job=%q" .Release.Namespace .Release.Name }}
  groups:
    {{- .Files.Get "files/server-rules.yaml" | replace "RELEASE" $release | nindent 4 }}
    {{- if .Values.gateway.enabled }}
    {{- .Files.Get "files/gateway-rules.yaml" | replace "RELEASE" $release | nindent 4 }}
    {{- end }}
{{- end }}
