# Its name gives every pod's address, so that a client can balance calls, not only connections.
apiVersion: v1
kind: Service
metadata:
  {{- include "neuroserve.metadata" (list . "-headless" "server") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "neuroserve.selector" (list . "server") | nindent 4 }}
  ports:
    - {name: {{ ternary "grpc" "tls-grpc" .Values.behindMesh }}, port: 50051, targetPort: grpc}
    - {name: metrics, port: 9090, targetPort: metrics}
