apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "neuroserve.metadata" (list . "" "server") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "neuroserve.selector" (list . "server") | nindent 6 }}
