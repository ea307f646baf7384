apiVersion: v1
kind: Service
metadata:
  {{- include "neuroserve.metadata" (list . "" "server") | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "neuroserve.selector" (list . "server") | nindent 4 }}
  ports:
    - name: {{ ternary "grpc" "tls-grpc" .Values.behindMesh }}  # meshes tell the protocol by this
      port: {{ .Values.service.port }}
      targetPort: grpc
