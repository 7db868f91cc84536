{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "oomcast.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "oomcast.labelsWith" (list . .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "oomcast.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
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
          regex: namespace|pod|container
        - action: replace
          targetLabel: job
          replacement: oomcast
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        {{- with .Values.podMonitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podMonitor.metricRelabelings }}
      metricRelabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
