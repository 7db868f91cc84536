{{- if .Values.networkPolicy.enabled }}
{{- if .Values.hostNetwork }}
{{- fail "networkPolicy.enabled would protect nothing with hostNetwork; turn one of them off" }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "oomcast.fullname" . | quote }}
  namespace: {{ include "oomcast.namespace" . | quote }}
  labels:
    {{- include "oomcast.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "oomcast.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: {{ .Values.agent.port }}
      from:
        {{- toYaml .Values.networkPolicy.from | nindent 8 }}
  {{- if or .Values.kubernetes.enabled .Values.notify.secretName }}
  egress:
  {{- end }}
  {{- if .Values.notify.secretName }}
    - ports:
        {{- range .Values.networkPolicy.webhookPorts }}
        - port: {{ . }}
        {{- end }}
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
  {{- end }}
  {{- if .Values.kubernetes.enabled }}
    - ports:
        {{- range .Values.networkPolicy.apiServer.ports }}
        - port: {{ . }}
        {{- end }}
      {{- with .Values.networkPolicy.apiServer.to }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- end }}
{{- end }}
