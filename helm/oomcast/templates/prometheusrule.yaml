{{- if .Values.prometheusRule.enabled }}
{{- $groups := list }}
{{- range $name := list "recording.yaml" "alerts.yaml" }}
{{- $groups = concat $groups (include "oomcast.file" (list $ $name) | fromYaml).groups }}
{{- end }}
{{- with $url := .Values.prometheusRule.runbookUrl }}
{{- range $groups }}
{{- range .rules }}
{{- if dig "annotations" "runbook_url" "" . }}
{{- $_ := set .annotations "runbook_url" (replace "docs/alerts.md" $url .annotations.runbook_url) }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "oomcast.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "oomcast.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
