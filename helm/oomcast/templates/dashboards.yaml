{{- if .Values.dashboards.enabled }}
{{- range $name := list "fleet" "job" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "oomcast.clusterName" $ }}.{{ $name }}
  namespace: {{ $.Values.dashboards.namespace | default (include "oomcast.namespace" $) | quote }}
  labels:
    {{- include "oomcast.labelsWith" (list $ $.Values.dashboards.labels) | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  oomcast-{{ $name }}.json: |
    {{- include "oomcast.file" (list $ (print $name ".json")) | trim | nindent 4 }}
{{- end }}
{{- end }}
