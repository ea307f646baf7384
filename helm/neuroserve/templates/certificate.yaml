{{- if and .Values.tls.certManagerIssuer (not .Values.behindMesh) }}
{{- if .Values.tls.existingSecret }}
{{- fail "Give tls.existingSecret or tls.certManagerIssuer, not both." }}
{{- end }}
{{- $names := include "neuroserve.certificateNames" . | fromJson }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "neuroserve.metadata" (list . "" "server") | nindent 2 }}
spec:
  secretName: {{ include "neuroserve.tlsSecret" . }}
  issuerRef: {{ toJson .Values.tls.certManagerIssuer }}
  {{- /* A public authority signs no name inside a cluster. */}}
  dnsNames: {{ ternary .Values.tls.extraNames $names.dnsNames .Values.tls.publicAuthority | toJson }}
  {{- with $names.ipAddresses }}
  ipAddresses: {{ toJson . }}
  {{- end }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- end }}
