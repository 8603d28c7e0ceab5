apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "hodei.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "hodei.labels" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    {{- if .Values.admission.enabled }}
    - {name: webhook, port: 8443, targetPort: webhook}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "hodei.labels" . | nindent 6 }}
