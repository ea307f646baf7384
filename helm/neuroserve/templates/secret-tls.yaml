{{- if not (or .Values.behindMesh .Values.tls.existingSecret .Values.tls.certManagerIssuer) }}
{{- /* The authority is kept, so that callers go on trusting a certificate with new names. */}}
{{- $keptCa := lookup "v1" "Secret" .Release.Namespace (printf "%s-ca" (include "neuroserve.name" .)) }}
{{- $ca := dict }}
{{- with $keptCa.data }}
{{- $ca = buildCustomCert (get . "tls.crt") (get . "tls.key") }}
{{- else }}
{{- $ca = genCAWithKey "neuroserve authority" 3650 (genPrivateKey "ecdsa") }}
{{- end }}
{{- $names := include "neuroserve.certificateNames" . }}
{{- $digest := print $names $ca.Cert | sha256sum }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "neuroserve.tlsSecret" .) }}
{{- $data := $kept.data }}
{{- if ne $digest (dig "metadata" "annotations" "neuroserve/issued-for" "" $kept) }}
{{- $leaf := genSignedCertWithKey "neuroserve" (fromJson $names).ipAddresses (fromJson $names).dnsNames 3650 $ca (genPrivateKey "ecdsa") }}
{{- $data = dict "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) "ca.crt" (b64enc $ca.Cert) }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "neuroserve.metadata" (list . "-ca" "server") | nindent 2 }}
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "neuroserve.metadata" (list . "-tls" "server") | nindent 2 }}
  annotations:
    neuroserve/issued-for: {{ quote $digest }}
data: {{ toJson $data }}
{{- end }}
