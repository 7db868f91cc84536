{{- if and .Values.podMonitor.enabled .Values.serviceMonitor.enabled }}
{{- fail "podMonitor and serviceMonitor would scrape each agent twice; enable one of the two" }}
{{- end }}
{{- $ofPods := .Values.podMonitor.enabled }}
{{- $monitor := $ofPods | ternary .Values.podMonitor .Values.serviceMonitor }}
{{- if $monitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: {{ $ofPods | ternary "PodMonitor" "ServiceMonitor" }}
metadata:
  name: {{ include "oomcast.fullname" . | quote }}
  namespace: {{ include "oomcast.namespace" . | quote }}
  labels:
    {{- include "oomcast.labelsWith" (list . (merge dict $monitor.labels $monitor.additionalLabels)) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "oomcast.selector" . | nindent 6 }}
  {{- with $monitor.sampleLimit }}
  sampleLimit: {{ int . }}
  {{- end }}
  {{ $ofPods | ternary "podMetricsEndpoints" "endpoints" }}:
    - port: metrics
      interval: {{ $monitor.interval }}
      {{- with $monitor.scrapeTimeout }}
      scrapeTimeout: {{ . }}
      {{- end }}
      {{- if .Values.tls.secretName }}
      scheme: https
      tlsConfig:
        serverName: {{ required "tls.serverName is needed, since Prometheus reaches each pod by its address" .Values.tls.serverName | quote }}
        ca:
          secret:
            name: {{ quote .Values.tls.secretName }}
            key: {{ .Values.tls.caKey | quote }}
      {{- end }}
      {{- if include "oomcast.tokenSecret" . }}
      authorization:
        credentials:
          name: {{ include "oomcast.tokenSecret" . | quote }}
          key: {{ .Values.auth.key | quote }}
      {{- end }}
      # namespace, pod and container are the watched job's.
      honorLabels: true
      relabelings:
        # The operator has set them to the agent's own, which would land on series that have none.
        - action: labeldrop
          regex: namespace|pod|container|service
        - action: replace
          targetLabel: job
          replacement: oomcast
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        # Not the pod's address, so that a node's series and alerts outlast the agent's pod.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
        {{- with $monitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $monitor.metricRelabelings }}
      metricRelabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
