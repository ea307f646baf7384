{{- if and .Values.gateway.enabled (not .Values.gateway.spool.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "neuroserve.metadata" (list . "-spool" "gateway") | nindent 2 }}
  annotations:  # the PACS was told that these studies are stored
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.gateway.spool.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.gateway.spool.sizeGi }}Gi
{{- end }}
