{{- $security := .Values.security }}
{{- $secrets := dict "tls" .Values.tls.secretName "auth" (include "oomcast.tokenSecret" .) "notify" .Values.notify.secretName }}
{{- $appArmorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if and $secrets.auth (not .Values.auth.secretName) }}
{{- /* Prometheus sends a newly drawn token at once, so the agents do not wait for the kubelet to bring it. */}}
{{- $_ := set $annotations "checksum/token" (include "oomcast.token" . | sha256sum) }}
{{- end }}
{{- if and $security.appArmorProfile (not $security.privileged) (not $appArmorField) }}
{{- $profile := $security.appArmorProfile }}
{{- $spellings := dict "Unconfined" "unconfined" "RuntimeDefault" "runtime/default" "Localhost" (print "localhost/" $profile.localhostProfile) }}
{{- $_ := set $annotations "container.apparmor.security.beta.kubernetes.io/agent" (get $spellings $profile.type) }}
{{- end }}
{{- $strategy := merge (deepCopy .Values.updateStrategy) (dict "type" "RollingUpdate") }}
{{- if eq $strategy.type "RollingUpdate" }}
{{- $strategy = merge $strategy (dict "rollingUpdate" (dict "maxUnavailable" .Values.maxUnavailable)) }}
{{- end }}
{{- if and (or .Values.notify.caKey (ne .Values.notify.format "slack")) (not $secrets.notify) }}
{{- fail "notify.format and notify.caKey need a webhook in notify.secretName" }}
{{- end }}
{{- if and .Values.kubernetes.podLabels (not .Values.kubernetes.enabled) }}
{{- fail "kubernetes.podLabels needs kubernetes.enabled, since the labels come from the API server" }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "oomcast.fullname" . | quote }}
  namespace: {{ include "oomcast.namespace" . | quote }}
  labels:
    {{- include "oomcast.labels" . | nindent 4 }}
  {{- with .Values.daemonsetAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  selector:
    matchLabels:
      {{- include "oomcast.selector" . | nindent 6 }}
  updateStrategy:
    {{- toYaml $strategy | nindent 4 }}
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
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- with concat .Values.image.pullSecrets .Values.imagePullSecrets ((.Values.global).imagePullSecrets | default list) }}
      imagePullSecrets:
        {{- range . }}
        - {{ kindIs "string" . | ternary (dict "name" .) . | toJson }}
        {{- end }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "priorityClassName" "runtimeClassName" "dnsPolicy" "dnsConfig" "nodeSelector" "affinity" "tolerations" }}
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
            {{- with .Values.agent.interval }}
            - --interval={{ . }}
            {{- end }}
            - --process-series={{ .Values.agent.processSeries }}
            {{- if ne .Values.agent.watch "jobs" }}
            - --watch={{ .Values.agent.watch }}
            {{- end }}
            {{- range list .Values.podMonitor .Values.serviceMonitor }}
            {{- /* Prometheus drops a whole scrape that is over its limit. 200 is room for the agent's own series. */}}
            {{- if and .enabled .sampleLimit (not (join " " $.Values.agent.extraArgs | contains "--max-series")) }}
            - --max-series={{ sub (int .sampleLimit) 200 }}
            {{- end }}
            {{- end }}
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
            {{- range .Values.kubernetes.podLabels }}
            - --pod-label={{ . }}
            {{- end }}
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
            - --notify-format={{ .Values.notify.format }}
            {{- with .Values.notify.caKey }}
            - --notify-ca=/etc/oomcast/notify/{{ . }}
            {{- end }}
            {{- end }}
            {{- range .Values.agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- range $name, $value := .Values.env }}
            {{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
            - {{ kindIs "map" $value | ternary $value (dict "name" $name "value" $text) | toJson }}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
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
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
            {{- /* Whole Secrets, since the kubelet does not renew a file that is mounted by subPath. */}}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - name: {{ $name }}
              mountPath: /etc/oomcast/{{ $name }}
              readOnly: true
            {{- end }}
            {{- end }}
      volumes:
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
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
