{{- if and .Values.auth.openToAll .Values.auth.secretName }}
{{- fail "auth.openToAll would make auth.secretName useless; set one of the two" }}
{{- end }}
{{- if not (or .Values.auth.openToAll .Values.auth.secretName) -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "oomcast.tokenSecret" . | quote }}
  namespace: {{ include "oomcast.namespace" . | quote }}
  labels:
    {{- include "oomcast.labels" . | nindent 4 }}
data:
  {{ .Values.auth.key | quote }}: {{ include "oomcast.token" . | b64enc | quote }}
{{- end }}
