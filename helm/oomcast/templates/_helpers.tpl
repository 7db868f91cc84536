{{- define "oomcast.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "oomcast.fullname" -}}
{{- $name := include "oomcast.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "oomcast.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{/* For objects that have no namespace, or live in another: releases must not collide there. */}}
{{- define "oomcast.clusterName" -}}
{{ include "oomcast.fullname" . }}.{{ include "oomcast.namespace" . }}
{{- end }}

{{- define "oomcast.selector" -}}
app.kubernetes.io/name: {{ include "oomcast.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "oomcast.ownLabels" -}}
{{ include "oomcast.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes (list $ EXTRA). The chart's own labels win, since selectors depend on them. */}}
{{- define "oomcast.labelsWith" -}}
{{ merge (include "oomcast.ownLabels" (first .) | fromYaml) (last .) (first .).Values.commonLabels | toYaml }}
{{- end }}

{{- define "oomcast.labels" -}}
{{ include "oomcast.labelsWith" (list . dict) }}
{{- end }}

{{- define "oomcast.serviceAccount" -}}
{{- if not (or .Values.serviceAccount.create .Values.serviceAccount.name) }}
{{- fail "serviceAccount.create is false, so serviceAccount.name must name an existing account" }}
{{- end }}
{{- .Values.serviceAccount.name | default (include "oomcast.fullname" .) }}
{{- end }}

{{- define "oomcast.image" -}}
{{- with .Values.image }}
{{- with .registry }}{{ . }}/{{ end }}
{{- if .digest }}{{ .repository }}@{{ .digest }}
{{- else }}{{ .repository }}:{{ .tag | toString | default $.Chart.AppVersion }}
{{- end }}
{{- end }}
{{- end }}

{{/* A bare name would be looked up in the runtime's default registry, where it is not ours. */}}
{{- define "oomcast.pullPolicy" -}}
{{ .Values.image.pullPolicy | default (include "oomcast.image" . | contains "/" | ternary "IfNotPresent" "Never") }}
{{- end }}

{{/* Takes (list $ NAME). files/ holds links into dashboards/, which a careless copy breaks. */}}
{{- define "oomcast.file" -}}
{{- $text := (first .).Files.Get (print "files/" (last .)) }}
{{- if not (contains "oomcast_" $text) }}
{{- fail (printf "files/%s is missing or is not dashboards/%s; install from a checkout with symbolic links, or from the output of `helm package`" (last .) (last .)) }}
{{- end }}
{{- $text }}
{{- end }}

{{/* The Secret with the port's token: the user's, or the chart's own. Empty for an open port. */}}
{{- define "oomcast.tokenSecret" -}}
{{- if not .Values.auth.openToAll }}
{{- .Values.auth.secretName | default (print (include "oomcast.fullname" .) "-token") }}
{{- end }}
{{- end }}

{{/* The token that is installed, or else a new one. It is drawn once, for all templates. */}}
{{- define "oomcast.token" -}}
{{- if not (hasKey .Values.auth "drawn") }}
{{- $installed := lookup "v1" "Secret" (include "oomcast.namespace" .) (include "oomcast.tokenSecret" .) }}
{{- $stored := dig "data" .Values.auth.key "" $installed | b64dec }}
{{- $_ := set .Values.auth "drawn" ($stored | default (randAlphaNum 48)) }}
{{- end }}
{{- .Values.auth.drawn }}
{{- end }}

{{/* Takes (list RULE CUSTOM RUNBOOK_URL), and changes the alerting rule in place. */}}
{{- define "oomcast.customize" -}}
{{- $rule := index . 0 }}
{{- $custom := index . 1 }}
{{- with index . 2 }}
  {{- $_ := set $rule.annotations "runbook_url" (replace "docs/alerts.md" . $rule.annotations.runbook_url) }}
{{- end }}
{{- $_ := mergeOverwrite $rule (pick $custom "labels" "annotations" "for") }}
{{- $_ := mergeOverwrite $rule.labels (pick $custom "severity") }}
{{- $expr := $rule.expr }}
{{- range $name, $value := $custom.thresholds }}
  {{- $expr = regexReplaceAllLiteral (printf `\S+ # %s\b` $name) $expr (printf "%s # %s" (toJson $value) $name) }}
{{- end }}
{{- $_ := set $rule "expr" $expr }}
{{- /* label_replace() marks the results that match. Only the others still equal their originals, so `unless` drops those and `and` keeps them. */}}
{{- range $field, $operator := dict "only" "unless" "except" "and" }}
  {{- range $label, $regex := dig $field dict $custom }}
    {{- $_ := set $rule "expr" (printf "(%s) %s label_replace(%s, 'matches', '1', %q, %q)" $rule.expr $operator $expr $label $regex) }}
  {{- end }}
{{- end }}
{{- end }}
