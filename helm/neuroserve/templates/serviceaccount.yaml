apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "neuroserve.metadata" (list . "" "server") | nindent 2 }}
automountServiceAccountToken: false
