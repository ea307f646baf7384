{{- if .Values.gateway.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "neuroserve.metadata" (list . "-gateway" "gateway") | nindent 2 }}
  annotations: {{ toJson .Values.gateway.service.annotations }}
spec:
  type: {{ .Values.gateway.service.type }}
  {{- if ne .Values.gateway.service.type "ClusterIP" }}
  externalTrafficPolicy: Local  # keeps the caller's address, which `allow` checks
  {{- end }}
  selector:
    {{- include "neuroserve.selector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: tcp-dicom, port: {{ .Values.gateway.service.port }}, targetPort: dicom}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "neuroserve.metadata" (list . "-gateway-metrics" "gateway") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "neuroserve.selector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: metrics, port: 9091, targetPort: metrics}
{{- end }}
