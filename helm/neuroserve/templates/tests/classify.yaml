apiVersion: v1
kind: Pod
metadata:
  {{- include "neuroserve.metadata" (list . "-test" "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "neuroserve.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: classify
      {{- include "neuroserve.container" . | nindent 6 }}
      command: [neuroserve, load, --rpc=Classify, --count=8, --warm-up=0, --retry, --max-error-percent=0]
      args:
        {{- include "neuroserve.clientArgs" . | nindent 8 }}
      resources:
        requests: {cpu: 50m, memory: 128Mi}
        limits: {memory: 512Mi}
      volumeMounts:
        - {name: client, mountPath: /etc/neuroserve/client, readOnly: true}
  volumes:
    {{- include "neuroserve.clientVolume" . | nindent 4 }}
