{{- $security := .Values.security }}
{{- $secrets := dict "tls" .Values.tls.secretName "auth" (include "oomcast.tokenSecret" .) "notify" .Values.notify.secretName }}
{{- $appArmorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if and $secrets.auth (not .Values.auth.secretName) }}
{{- /* The agent reads the token at its start, so a new one must restart it. */}}
{{- $_ := set $annotations "checksum/token" (include "oomcast.token" . | sha256sum) }}
{{- end }}
{{- if and $security.appArmorProfile (not $security.privileged) (not $appArmorField) }}
{{- $profile := $security.appArmorProfile }}
{{- $spellings := dict "Unconfined" "unconfined" "RuntimeDefault" "runtime/default" "Localhost" (print "localhost/" $profile.localhostProfile) }}
{{- $_ := set $annotations "container.apparmor.security.beta.kubernetes.io/agent" (get $spellings $profile.type) }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "oomcast.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "oomcast.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "oomcast.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # No surge: the state directory takes one agent at a time.
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "oomcast.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      hostPID: true
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      serviceAccountName: {{ include "oomcast.serviceAccount" . | quote }}
      automountServiceAccountToken: {{ .Values.kubernetes.enabled }}
      enableServiceLinks: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: {{ include "oomcast.image" . | quote }}
          imagePullPolicy: {{ include "oomcast.pullPolicy" . }}
          args:
            - agent
            - --listen=:{{ .Values.agent.port }}
            - --state-dir=/var/lib/oomcast
            - --cgroup-root=/host/sys/fs/cgroup
            - --interval={{ .Values.agent.interval }}
            - --process-series={{ .Values.agent.processSeries }}
            - --log-level={{ .Values.agent.logLevel }}
            {{- with .Values.agent.match }}
            {{- /* The kubelet expands $(NAME) and halves $$. */}}
            - {{ print "--match=" . | replace "$" "$$" | quote }}
            {{- end }}
            {{- if .Values.agent.stacks }}
            - --stacks
            {{- end }}
            {{- if .Values.kubernetes.enabled }}
            - --kubernetes-node=$(NODE_NAME)
            - --kubernetes-events={{ .Values.kubernetes.events | ternary "on" "off" }}
            - --event-horizon={{ .Values.kubernetes.eventHorizon }}
            {{- end }}
            {{- if $secrets.tls }}
            - --tls-cert=/etc/oomcast/tls/tls.crt
            - --tls-key=/etc/oomcast/tls/tls.key
            {{- end }}
            {{- if $secrets.auth }}
            - --token-file=/etc/oomcast/auth/{{ .Values.auth.key }}
            {{- else }}
            - --open-to-all
            {{- end }}
            {{- if $secrets.notify }}
            - --notify-file=/etc/oomcast/notify/{{ .Values.notify.key }}
            {{- end }}
            {{- range .Values.agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: {{ .Values.agent.port }}
          {{- range $probe, $path := dict "startup" "/readyz" "readiness" "/readyz" "liveness" "/healthz" }}
          {{- with get $.Values.probes $probe }}
          {{ $probe }}Probe:
            httpGet:
              path: {{ $path }}
              port: metrics
              {{- if $secrets.tls }}
              scheme: HTTPS
              {{- end }}
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # Kubernetes gives added capabilities to root alone.
            runAsUser: 0
            readOnlyRootFilesystem: true
            privileged: {{ $security.privileged }}
            {{- if not $security.privileged }}
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: {{ toJson $security.capabilities }}
            {{- range $key := list "seccompProfile" "seLinuxOptions" ($appArmorField | ternary "appArmorProfile" "") }}
            {{- with get $security $key }}
            {{ $key }}:
              {{- toYaml . | nindent 14 }}
            {{- end }}
            {{- end }}
            {{- end }}
          volumeMounts:
            - name: cgroups
              mountPath: /host/sys/fs/cgroup
              readOnly: true
              {{- if semverCompare ">=1.31.0-0" .Capabilities.KubeVersion.Version }}
              # On cgroup v1 each controller is a mount of its own under this one.
              recursiveReadOnly: IfPossible
              {{- end }}
            - name: state
              mountPath: /var/lib/oomcast
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - name: {{ $name }}
              mountPath: /etc/oomcast/{{ $name }}
              readOnly: true
            {{- end }}
            {{- end }}
      volumes:
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret:
            secretName: {{ quote $secret }}
            defaultMode: 0400
        {{- end }}
        {{- end }}
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        - name: state
          {{- with .Values.state.hostPath }}
          hostPath:
            path: {{ quote . }}
            type: DirectoryOrCreate
          {{- else }}
          emptyDir: {}
          {{- end }}
