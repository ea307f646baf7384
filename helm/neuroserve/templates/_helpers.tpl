{{/* Short enough for the longest suffix, "-gateway-metrics". */}}
{{- define "neuroserve.name" -}}
{{- $name := ternary .Release.Name (printf "%s-neuroserve" .Release.Name) (contains "neuroserve" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 47 | trimSuffix "-" -}}
{{- end }}

{{/* These two take (list $ COMPONENT). */}}
{{- define "neuroserve.selector" -}}
app.kubernetes.io/name: neuroserve
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "neuroserve.labels" -}}
{{ include "neuroserve.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* Takes (list $ SUFFIX COMPONENT). */}}
{{- define "neuroserve.metadata" -}}
name: {{ include "neuroserve.name" (first .) }}{{ index . 1 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "neuroserve.labels" (list (first .) (last .)) | nindent 2 }}
{{- end }}

{{/* What every pod's spec has. With the next, it meets the "restricted" profile. */}}
{{- define "neuroserve.pod" -}}
serviceAccountName: {{ include "neuroserve.name" . }}
automountServiceAccountToken: false
enableServiceLinks: false  # a Service called neuroserve would set NEUROSERVE_PORT
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
  {{- with .Values.userId }}
  runAsUser: {{ int . }}
  runAsGroup: {{ int . }}
  fsGroup: {{ int . }}
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "neuroserve.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "neuroserve.podMetadata" -}}
labels:
  {{- merge (include "neuroserve.labels" . | fromYaml) (first .).Values.podLabels | toYaml | nindent 2 }}
{{- with (first .).Values.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes (list $ PORT PEERS). A rule without peers would let everyone in, so none is written. */}}
{{- define "neuroserve.ingress" -}}
- ports: [{port: {{ index . 1 }}}]
  from: {{ prepend (last .) (dict "podSelector" dict) | toJson }}
{{- with (first .).Values.networkPolicy.scrapers }}
- ports: [{port: metrics}]
  from: {{ toJson . }}
{{- end }}
{{- end }}
