{{- $gateway := .Values.gateway }}
{{- if $gateway.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "neuroserve.metadata" (list . "-gateway" "gateway") | nindent 2 }}
spec:
  replicas: 1
  strategy:
    type: Recreate  # a spool has one owner at a time
  selector:
    matchLabels:
      {{- include "neuroserve.selector" (list . "gateway") | nindent 6 }}
  template:
    metadata:
      {{- include "neuroserve.podMetadata" (list . "gateway") | nindent 6 }}
    spec:
      {{- include "neuroserve.pod" . | nindent 6 }}
      containers:
        - name: gateway
          {{- include "neuroserve.container" . | nindent 10 }}
          command: [neuroserve, gateway, --host=0.0.0.0]
          args:
            {{- include "neuroserve.clientArgs" . | nindent 12 }}
            - {{ printf "--to=%s" $gateway.to | quote }}
            - {{ printf "--ae-title=%s" $gateway.aeTitle | quote }}
            - --spool-gb={{ mulf $gateway.spool.sizeGi 0.9 }}
            {{- range $gateway.allow }}
            - {{ printf "--allow=%s" . | quote }}
            {{- end }}
            {{- range $gateway.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:  # so that `kubectl exec ... neuroserve gateway status` finds it too
            - {name: NEUROSERVE_GATEWAY_SPOOL, value: /var/lib/neuroserve/spool}
          ports:
            - {name: dicom, containerPort: 11112}
            - {name: metrics, containerPort: 9091}
          startupProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson $gateway.resources }}
          volumeMounts:
            - {name: spool, mountPath: /var/lib/neuroserve}
            - {name: client, mountPath: /etc/neuroserve/client, readOnly: true}
            {{- if $gateway.secret }}
            - {name: pacs, mountPath: /etc/neuroserve/pacs, readOnly: true}
            {{- end }}
      volumes:
        - name: spool
          persistentVolumeClaim:
            claimName: {{ $gateway.spool.existingClaim | default (printf "%s-spool" (include "neuroserve.name" .)) | quote }}
        {{- include "neuroserve.clientVolume" . | nindent 8 }}
        {{- with $gateway.secret }}
        - name: pacs
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
{{- end }}
