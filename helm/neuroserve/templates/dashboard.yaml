{{- if .Values.monitoring.dashboard }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "neuroserve.metadata" (list . "-dashboard" "monitoring") | nindent 2 }}
    grafana_dashboard: "1"
data:
  neuroserve.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
