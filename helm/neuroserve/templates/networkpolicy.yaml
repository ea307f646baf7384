{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "neuroserve.metadata" (list . "" "server") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "neuroserve.selector" (list . "server") | nindent 6 }}
  ingress:
    {{- include "neuroserve.ingress" (list . "grpc" .Values.networkPolicy.callers) | nindent 4 }}
  {{- if .Values.behindMesh }}
  policyTypes: [Ingress]  # a sidecar has to reach its control plane
  {{- else }}
  policyTypes: [Ingress, Egress]
  {{- with .Values.tracing.endpoint }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: {{ splitList ":" . | last }}, protocol: TCP}
  {{- end }}
  {{- end }}
{{- end }}
