# docs/kubernetes.md shows how to install. values.schema.json refuses unknown keys.

image:
  # No image is published. Build one, push it, and name it here.
  registry: ""
  repository: oomcast
  # The chart's appVersion when empty. A digest wins over the tag.
  tag: ""
  digest: ""
  # When empty: Never for a bare name such as the default, which must already be on the nodes, and
  # IfNotPresent for a name with a registry or an account in it.
  pullPolicy: ""
  pullSecrets: []
# Added to image.pullSecrets, as global.imagePullSecrets is. Each is a name, or {name: NAME}.
imagePullSecrets: []

agent:
  port: 9787
  # Empty samples every second, and less often while the node is calm.
  interval: ""
  # all, trainers (no series for each DataLoader worker) or none.
  processSeries: all
  # jobs (every pod with a memory limit too) or frameworks.
  watch: jobs
  # Also watch processes whose name matches this regular expression.
  match: ""
  # Name the holder and the line of Python that grows, with a short capture whenever a kill is forecast.
  stacks: false
  logLevel: info
  # More flags of `oomcast agent`, such as ["--disable-hook=mappings"].
  extraArgs: []

# Each of the next three can name a Secret of yours in the release's namespace. The agent reads a
# renewed one by itself.
tls:
  # Of the type kubernetes.io/tls. The port then speaks HTTPS only.
  secretName: ""
  # A name in the certificate, and the Secret's key with its authority, for Prometheus to check.
  serverName: ""
  caKey: ca.crt
auth:
  # Holds the bearer token that callers must send. When empty, the chart makes one and keeps it
  # through upgrades. A tool that only renders the chart, as Argo CD does, needs one of yours.
  secretName: ""
  key: token
  # No token: every pod that reaches the port can read every job.
  openToAll: false
notify:
  # Holds the URL of a webhook, which is told of every job on the node.
  secretName: ""
  key: url
  # slack or json.
  format: slack
  # That Secret's key with the authority of the webhook's certificate, if it is a private one.
  caKey: ""

kubernetes:
  # Off: no token and no RBAC, and so no namespace, pod or container labels and no Events.
  enabled: true
  events: true
  # A kill that is farther off than this gets no Event yet.
  eventHorizon: 24h
  # Labels of the jobs' pods that alerts can be routed by: "team" becomes label_team.
  podLabels: []

security:
  # Replaces the four settings below, for runtimes that do not know CAP_BPF.
  privileged: false
  capabilities: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH]
  seccompProfile:
    type: RuntimeDefault
  # The runtime's profile would hide privileged and unconfined jobs.
  appArmorProfile:
    type: Unconfined
  seLinuxOptions:
    type: spc_t

state:
  # Kill reports and history, kept on the node across upgrades. Empty: kept as long as the pod.
  hostPath: /var/lib/oomcast

resources:
  # With its priority, any request would make the agent preempt a job on a node that is full.
  requests:
    cpu: "0"
    memory: "0"
  # No CPU limit: a throttled agent samples late.
  limits:
    memory: 512Mi

# Keeps the kubelet from evicting the agent, and the kernel from killing it, when memory is short.
priorityClassName: system-node-critical
tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  - {key: amd.com/gpu, operator: Exists}
  - {key: sku, operator: Equal, value: gpu, effect: NoSchedule}
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
hostNetwork: false
podLabels: {}
podAnnotations: {}
# Nodes that an upgrade may leave without an agent at one time.
maxUnavailable: 10%
# Wins over maxUnavailable. No surge: the state directory takes one agent at a time.
updateStrategy: {}
revisionHistoryLimit: 10
terminationGracePeriodSeconds: 30
runtimeClassName: ""
dnsPolicy: ""
dnsConfig: {}
podSecurityContext: {}
daemonsetAnnotations: {}
# On every object.
commonLabels: {}
# As NAME: value, or like extraEnv as a list in Kubernetes' own form, which also has valueFrom.
env: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Timings only. The paths are /readyz and /healthz.
probes:
  startup: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 90}
  readiness: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
  liveness: {periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6}

rbac:
  create: true
serviceAccount:
  create: true
  # The release's full name when empty.
  name: ""
  annotations: {}

# A headless Service. serviceMonitor.enabled turns it on too.
service:
  enabled: false
  labels: {}
  annotations: {}

# These three need the Prometheus Operator. kube-prometheus-stack also wants labels: {release: NAME}.
podMonitor:
  enabled: false
  labels: {}
  # Added to `labels`.
  additionalLabels: {}
  interval: 15s
  scrapeTimeout: ""
  # 0 for none. It also sets the agent's --max-series, so that no scrape is refused.
  sampleLimit: 0
  # Applied after the chart's own.
  relabelings: []
  metricRelabelings: []
# The same, through the Service. Enable one of the two.
serviceMonitor:
  enabled: false
  labels: {}
  additionalLabels: {}
  interval: 15s
  scrapeTimeout: ""
  sampleLimit: 0
  relabelings: []
  metricRelabelings: []
prometheusRule:
  enabled: false
  labels: {}
  # Where you publish docs/alerts.md. Each alert links to its section there.
  runbookUrl: ""
  # On every alert.
  additionalRuleLabels: {}
  additionalRuleAnnotations: {}
  # A key of these two is AUDIENCE, ALERT, ALERT/AUDIENCE or ALERT/AUDIENCE/SEVERITY.
  # For example, OomcastRssGrowing: true.
  disabled: {}
  # Each key takes severity, for, labels, annotations, thresholds, only and except.
  customRules: {}

# One ConfigMap a dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  # The release's when empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  # Who may read the agent's port.
  from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # The agent calls nothing but the API server, and the webhook if there is one. With no `to`, these ports are open at any address.
  apiServer:
    ports: [443, 6443]
    to: []
  webhookPorts: [443]

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
