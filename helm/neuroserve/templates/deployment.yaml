{{- $tokens := include "neuroserve.tokenSecret" . }}
{{- $clientCa := .Values.auth.clientCertificates.caSecret }}
{{- if not (or .Values.behindMesh $tokens $clientCa) }}
{{- fail "Callers must be authenticated: set auth.token.enabled, auth.clientCertificates.caSecret or behindMesh." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "neuroserve.metadata" (list . "" "server") | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "neuroserve.selector" (list . "server") | nindent 6 }}
  template:
    metadata:
      {{- include "neuroserve.podMetadata" (list . "server") | nindent 6 }}
    spec:
      {{- include "neuroserve.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.seconds 10 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "neuroserve.selector" (list $ "server") | nindent 14 }}
        {{- end }}
      containers:
        - name: server
          {{- include "neuroserve.container" . | nindent 10 }}
          args:
            - --drain-delay-seconds={{ .Values.drain.delaySeconds }}
            - --drain-seconds={{ .Values.drain.seconds }}
            {{- if .Values.behindMesh }}
            - --behind-mesh
            {{- else }}
            - --tls-cert=/etc/neuroserve/tls.crt
            - --tls-key=/etc/neuroserve/tls.key
            {{- if $tokens }}
            - --tokens=/etc/neuroserve/tokens
            {{- end }}
            {{- if $clientCa }}
            - --client-ca=/etc/neuroserve/client-ca.crt
            {{- end }}
            {{- end }}
            {{- if .Values.modelsVolume }}
            - --models=/models
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- range $name, $resource := dict "THREADS" "cpu" "MEMORY" "memory" }}
            {{- $bound := ternary "limits" "requests" (hasKey ($.Values.resources.limits | default dict) $resource) }}
            {{- if hasKey (get $.Values.resources $bound | default dict) $resource }}
            - name: NEUROSERVE_{{ $name }}
              valueFrom:
                resourceFieldRef: {resource: {{ $bound }}.{{ $resource }}, divisor: "1"}
            {{- end }}
            {{- end }}
            {{- with .Values.tracing.endpoint }}
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            {{- if not .Values.behindMesh }}
            - {name: credentials, mountPath: /etc/neuroserve, readOnly: true}
            {{- end }}
            {{- if .Values.modelsVolume }}
            - {name: models, mountPath: /models, readOnly: true}
            {{- end }}
      volumes:
        {{- if not .Values.behindMesh }}
        - name: credentials
          projected:
            defaultMode: 0440
            sources:
              {{- include "neuroserve.project" (list (include "neuroserve.tlsSecret" .) "tls.crt" "tls.crt" "tls.key" "tls.key") | nindent 14 }}
              {{- with $tokens }}
              {{- include "neuroserve.project" (list . "tokens" "tokens") | nindent 14 }}
              {{- end }}
              {{- with $clientCa }}
              {{- include "neuroserve.project" (list . "ca.crt" "client-ca.crt") | nindent 14 }}
              {{- end }}
        {{- end }}
        {{- with .Values.modelsVolume }}
        - {{ merge (dict "name" "models") . | toJson }}
        {{- end }}
