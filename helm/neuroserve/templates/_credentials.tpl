{{- define "neuroserve.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "neuroserve.name" .)) }}
{{- end }}

{{/* Empty if no token is used. */}}
{{- define "neuroserve.tokenSecret" -}}
{{- if and .Values.auth.token.enabled (not .Values.behindMesh) -}}
{{ .Values.auth.token.existingSecret | default (printf "%s-token" (include "neuroserve.name" .)) }}
{{- end }}
{{- end }}

{{/* The certificate's names, as JSON. localhost is for port-forward. */}}
{{- define "neuroserve.certificateNames" -}}
{{- $dns := list "localhost" }}
{{- $ips := list }}
{{- range $service := list (include "neuroserve.name" .) (printf "%s-headless" (include "neuroserve.name" .)) }}
{{- $full := printf "%s.%s" $service $.Release.Namespace }}
{{- $dns = concat $dns (list $service $full (printf "%s.svc" $full) (printf "%s.svc.cluster.local" $full)) }}
{{- end }}
{{- range .Values.tls.extraNames }}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $ips = append $ips . }}{{ else }}{{ $dns = append $dns . }}{{ end }}
{{- end }}
{{- dict "dnsNames" $dns "ipAddresses" $ips | toJson }}
{{- end }}

{{/* Takes (list SECRET KEY PATH ...), for a projected volume. */}}
{{- define "neuroserve.project" -}}
- secret:
    name: {{ first . | quote }}
    items:
      {{- range chunk 2 (rest .) }}
      - {key: {{ first . }}, path: {{ last . }}}
      {{- end }}
{{- end }}

{{/* How the chart's own clients call the server. They never get the server's key. */}}
{{- define "neuroserve.clientArgs" -}}
- --server={{ include "neuroserve.name" . }}-headless.{{ .Release.Namespace }}.svc:50051
{{- if .Values.behindMesh }}
- --plaintext
{{- else }}
{{- if not .Values.tls.publicAuthority }}
- --ca=/etc/neuroserve/client/ca.crt
{{- end }}
{{- with .Values.tls.serverName }}
- {{ printf "--server-name=%s" . | quote }}
{{- end }}
{{- if .Values.auth.token.enabled }}
- --token-file=/etc/neuroserve/client/tokens
{{- end }}
{{- if .Values.auth.clientCertificates.caSecret }}
- --cert=/etc/neuroserve/client/tls.crt
- --key=/etc/neuroserve/client/tls.key
{{- end }}
{{- end }}
{{- end }}

{{- define "neuroserve.clientVolume" -}}
- name: client
  {{- if .Values.behindMesh }}
  emptyDir: {}
  {{- else }}
  projected:
    defaultMode: 0440
    sources:
      {{- if not .Values.tls.publicAuthority }}
      {{- include "neuroserve.project" (list (include "neuroserve.tlsSecret" .) "ca.crt" "ca.crt") | nindent 6 }}
      {{- end }}
      {{- with include "neuroserve.tokenSecret" . }}
      {{- include "neuroserve.project" (list . "tokens" "tokens") | nindent 6 }}
      {{- end }}
      {{- if .Values.auth.clientCertificates.caSecret }}
      {{- $secret := required "With auth.clientCertificates.caSecret, give clientSecret too: `helm test` and the gateway need a certificate." .Values.auth.clientCertificates.clientSecret }}
      {{- include "neuroserve.project" (list $secret "tls.crt" "tls.crt" "tls.key" "tls.key") | nindent 6 }}
      {{- end }}
  {{- end }}
{{- end }}
