{{- if and .Values.rbac.create .Values.kubernetes.enabled -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "oomcast.clusterName" . }}
  labels:
    {{- include "oomcast.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
  {{- if .Values.kubernetes.events }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "oomcast.clusterName" . }}
  labels:
    {{- include "oomcast.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "oomcast.clusterName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "oomcast.serviceAccount" . | quote }}
    namespace: {{ include "oomcast.namespace" . | quote }}
{{- end }}
