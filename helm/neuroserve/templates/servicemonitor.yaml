{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "neuroserve.metadata" (list . "" "monitoring") | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/instance
  selector:
    matchLabels:
      app.kubernetes.io/name: neuroserve
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  endpoints:
    - port: metrics
{{- end }}
