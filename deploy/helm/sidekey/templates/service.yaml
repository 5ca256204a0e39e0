apiVersion: v1
kind: Service
metadata:
  {{- include "sidekey.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  sessionAffinity: {{ .Values.service.sessionAffinity }}
  {{- if eq .Values.service.sessionAffinity "ClientIP" }}
  # The most allowed. After the default three hours, a quiet client would lose its replica.
  sessionAffinityConfig:
    clientIP: { timeoutSeconds: 86400 }
  {{- end }}
  {{- if ne .Values.service.type "ClusterIP" }}
  # Keeps the client's address, which the affinity goes by.
  externalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "sidekey.selector" . | nindent 4 }}
  ports:
    - name: https
      port: {{ .Values.service.port }}
      targetPort: https
      appProtocol: https
