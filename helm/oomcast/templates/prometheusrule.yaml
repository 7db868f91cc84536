{{- if .Values.prometheusRule.enabled }}
{{- $values := .Values.prometheusRule }}
{{- $groups := (include "oomcast.file" (list . "recording.yaml") | fromYaml).groups }}
{{- $known := dict }}
{{- $identities := dict }}
{{- range $group := (include "oomcast.file" (list . "alerts.yaml") | fromYaml).groups }}
  {{- $kept := list }}
  {{- range $rule := $group.rules }}
    {{- $disabled := false }}
    {{- if .alert }}
      {{- /* The keys that select this rule. A narrower one comes later, and so wins. */}}
      {{- $ofAudience := printf "%s/%s" .alert .labels.audience }}
      {{- $keys := list .labels.audience .alert $ofAudience (printf "%s/%s" $ofAudience .labels.severity) }}
      {{- $custom := dict "labels" $values.additionalRuleLabels "annotations" $values.additionalRuleAnnotations | deepCopy }}
      {{- range $key := $keys }}
        {{- $_ := set $known $key true }}
        {{- range regexFindAll `# \w+` $rule.expr -1 }}
          {{- $_ := set $known (printf "%s %s" $key .) true }}
        {{- end }}
        {{- $disabled = dig $key $disabled $values.disabled }}
        {{- $custom = mergeOverwrite $custom (dig $key dict $values.customRules | deepCopy) }}
      {{- end }}
      {{- include "oomcast.customize" (list $rule $custom $values.runbookUrl) }}
      {{- if not $disabled }}
        {{- $identity := print .alert (toJson .labels) }}
        {{- with get $identities $identity }}
          {{- fail (printf "prometheusRule.customRules gives %s and %s the same labels; use one of these as the key, or disable one" . (last $keys)) }}
        {{- end }}
        {{- $_ := set $identities $identity (last $keys) }}
      {{- end }}
    {{- end }}
    {{- if not $disabled }}
      {{- $kept = append $kept $rule }}
    {{- end }}
  {{- end }}
  {{- if $kept }}
    {{- $groups = append $groups (set $group "rules" $kept) }}
  {{- end }}
{{- end }}
{{- range $key := keys $values.disabled $values.customRules }}
  {{- if not (hasKey $known $key) }}
    {{- fail (printf "prometheusRule names %s, which selects no alert; docs/kubernetes.md lists the keys" $key) }}
  {{- end }}
  {{- range $name, $_ := dig $key "thresholds" dict $values.customRules }}
    {{- if not (hasKey $known (printf "%s # %s" $key $name)) }}
      {{- fail (printf "prometheusRule.customRules: %s has no threshold %s; docs/kubernetes.md lists them" $key $name) }}
    {{- end }}
  {{- end }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "oomcast.fullname" . | quote }}
  namespace: {{ include "oomcast.namespace" . | quote }}
  labels:
    {{- include "oomcast.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
