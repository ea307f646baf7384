{{- if and .Values.gateway.enabled .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "neuroserve.metadata" (list . "-gateway" "gateway") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "neuroserve.selector" (list . "gateway") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- include "neuroserve.ingress" (list . "dicom" .Values.gateway.callers) | nindent 4 }}
{{- end }}
