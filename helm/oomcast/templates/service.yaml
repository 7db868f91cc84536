{{- if or .Values.service.enabled .Values.serviceMonitor.enabled -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "oomcast.fullname" . | quote }}
  namespace: {{ include "oomcast.namespace" . | quote }}
  labels:
    {{- include "oomcast.labelsWith" (list . .Values.service.labels) | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  # Headless, since each agent knows only its own node.
  clusterIP: None
  selector:
    {{- include "oomcast.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.agent.port }}
      targetPort: metrics
{{- end }}
