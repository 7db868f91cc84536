# An example for Alertmanager, which sends each of oomcast's alerts to its audience. docs/alerts.md
# explains the labels. Put your own namespaces, teams and addresses in place of these.
global:
  smtp_smarthost: localhost:25
  smtp_from: oomcast@example.org

route:
  receiver: tickets
  group_by: [alertname]
  repeat_interval: 12h
  routes:
    # This comes first, so that no later route can page for a job's own limit. A job's pods and
    # steps share a `subject`, and so a message. It does not wait, since the kill may be near.
    - matchers: [audience="owner"]
      receiver: other-owners
      group_by: [subject, user]
      group_wait: 0s
      group_interval: 1m
      routes:
        - {matchers: [namespace="vision"], receiver: vision}
        - {matchers: [label_team="speech"], receiver: speech} # with --pod-label team
        - {matchers: ['user=~".+"', user!="root"], receiver: user}
    - matchers: [audience="on-call", severity="critical"]
      receiver: on-call
      group_by: [alertname, instance]
      group_wait: 0s
      group_interval: 1m

inhibit_rules:
  - source_matchers: [audience="on-call", severity="critical"]
    target_matchers: [audience="on-call", severity="warning"]
    equal: [alertname, instance, kind, device]
  # A forecast stands for one more evaluation after its kill.
  - source_matchers: [audience="owner", alertname="OomcastOomKill"]
    target_matchers: [audience="owner", alertname="OomcastKillPredicted"]
    equal: [subject]

# An alert also resolves when its job has been killed, so none of these says "resolved".
receivers:
  - {name: on-call, webhook_configs: [{url: "http://localhost:5001/on-call", send_resolved: false}]}
  - {name: tickets, webhook_configs: [{url: "http://localhost:5001/tickets", send_resolved: false}]}
  - {name: vision, webhook_configs: [{url: "http://localhost:5001/vision", send_resolved: false}]}
  - {name: speech, webhook_configs: [{url: "http://localhost:5001/speech", send_resolved: false}]}
  # One receiver serves every user outside pods, such as Slurm's.
  - name: user
    email_configs:
      - to: "{{ .GroupLabels.user }}@example.org"
        headers: {Subject: "{{ (index .Alerts.Firing 0).Annotations.summary }}"}
        html: ""
        text: |
          {{ range .Alerts.Firing }}{{ .Annotations.summary }}
          {{ .Annotations.description }}
          {{ end }}
  # For the administrators to read, so that they learn which owners have no route yet.
  - {name: other-owners, webhook_configs: [{url: "http://localhost:5001/other-owners", send_resolved: false}]}
