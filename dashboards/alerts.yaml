# Prometheus alerting rules for oomcast. docs/alerts.md explains them and is their runbook.
#
# The agent alone decides whether a forecast is believed. The rules add no wait. They read the last
# five minutes, so that an alert stands through missed scrapes and a restart of the agent, and so
# that its last text can say how the alarm ended.
#
# Whatever changes while an alert stands (time left, cause, fix) is looked up by its annotations,
# because a changed label makes a new alert.
#
# A line that ends in "NUMBER # name" holds a threshold, which the Helm chart can set by that name.
groups:
  # This reads a series of every process, so it runs seldom.
  - name: oomcast-growth
    interval: 1m
    rules:
      # Bytes an hour. Reading a mapped dataset raises RSS too, so anonymous memory must rise with
      # it. Each epoch's workers may climb as the last ones did, so they count only while they set
      # new records.
      - record: instance:oomcast_trouble:value
        labels: {audience: owner, trouble: growth}
        expr: |
          oomcast_workload_info * on (job, instance, workload, namespace, pod, container, hpc_job, hpc_step) group_left ()
          max without (role) (
            3600 * max without (rank, worker, slot) (
              oomcast_process_rss_growth_bytes_per_second
              and oomcast_process_rss_monotonicity_ratio >= 0.9
              and oomcast_process_rss_anon_bytes - oomcast_process_rss_anon_bytes offset 10m > 10 * 2^20
            )
            unless oomcast_workload_max_rss_bytes{role="worker"} == oomcast_workload_max_rss_bytes{role="worker"} offset 10m
          )

  # These read a few series a job, so they can run often. They depend on their order.
  - name: oomcast-jobs
    interval: 5s
    rules:
      # First, what is wrong now and whom it concerns. A healthy job has no such series.

      # Seconds left. A workload's forecast is a copy of one domain's, so equal values tell which
      # domain that is. The copy is made from the node's domain too, if that puts the job at risk.
      # The last clause is for an owner's limit at which only an unwatched process is at risk.
      - record: instance:oomcast_trouble:value
        labels: {audience: owner, trouble: forecast}
        expr: |
          oomcast_workload_info * on (job, instance, workload, namespace, pod, container, hpc_job, hpc_step) group_left (kind) (
            label_replace(
              oomcast_workload_seconds_to_kill and ignoring (seconds) (
                count_values without () ("seconds", oomcast_workload_seconds_to_kill)
                and on (instance, seconds) count_values without () ("seconds", oomcast_domain_seconds_to_kill{kind="shm"})
              ), "kind", "shm", "", "")
            or ignoring (kind) oomcast_workload_seconds_to_kill
          )
          and on (instance, workload, namespace, pod, container, hpc_job, hpc_step) oomcast_workload_alarm == 1
          or on (instance, namespace, user) min without (kind, cgroup, device) (
            oomcast_domain_owner_info * on (job, instance, kind, cgroup, device) group_left ()
              (oomcast_domain_seconds_to_kill{kind!="shm"} and oomcast_domain_alarm == 1)
          )

      # Seconds left.
      - record: instance:oomcast_trouble:value
        labels: {audience: owner, trouble: cow}
        expr: |
          instance:oomcast_trouble:value{audience="owner", trouble="forecast", kind=""}
          and on (instance, workload, namespace, pod, container, hpc_job, hpc_step) oomcast_domain_info{cause="cow"}

      # 1. An alarm with no forecast can only come from thrashing.
      - record: instance:oomcast_trouble:value
        labels: {audience: owner, trouble: thrashing}
        expr: |
          oomcast_workload_info and on (instance, workload, namespace, pod, container, hpc_job, hpc_step) (
            avg_over_time(oomcast_domain_thrashing{workload!=""}[2m]) > 0.5 and oomcast_domain_thrashing
            or (oomcast_workload_alarm == 1 unless oomcast_workload_seconds_to_kill)
          )

      # The least share of a /dev/shm that was in use in the last 10 minutes, if that is over half.
      - record: instance:oomcast_trouble:value
        labels: {audience: owner, trouble: shm_full}
        expr: |
          max without (kind, device) (
            oomcast_domain_owner_info * on (job, instance, kind, device) group_left () (
              1 - max_over_time(oomcast_domain_headroom_bytes{kind="shm"}[10m]) / oomcast_domain_limit_bytes > 0.5
              and last_over_time(oomcast_domain_headroom_bytes{kind="shm"}[5m] offset 10m)
            )
          )

      # The time of the latest kill. increase() misses a counter that is first scraped at 1, but
      # this cannot be missed. An unwatched process has an owner only through its pod or Slurm job.
      - record: instance:oomcast_trouble:value
        labels: {audience: owner, trouble: kill}
        expr: |
          (
            oomcast_workload_info * on (job, instance, workload, namespace, pod, container, hpc_job, hpc_step) group_left ()
              oomcast_last_oom_kill_timestamp_seconds
            or on (instance, workload, namespace, pod, container, hpc_job, hpc_step) oomcast_last_oom_kill_timestamp_seconds
          )
          unless on (instance, workload, pod, hpc_job) oomcast_last_oom_kill_timestamp_seconds{workload="", pod="", hpc_job=""}

      # The same figures for domains that have no one owner. They drop the labels of the jobs that
      # happen to be there, so that no route takes them for an owner's.
      - record: instance:oomcast_trouble:value
        labels: {audience: on-call, trouble: forecast}
        expr: |
          min without (cgroup, workload, namespace, pod, container, hpc_job, hpc_step) (
            oomcast_domain_seconds_to_kill and oomcast_domain_alarm == 1
            unless on (instance, kind, cgroup, device) oomcast_domain_owner_info
          )

      - record: instance:oomcast_trouble:value
        labels: {audience: on-call, trouble: thrashing}
        expr: |
          group without (cgroup, workload, namespace, pod, container, hpc_job, hpc_step) (
            avg_over_time(oomcast_domain_thrashing[2m]) > 0.5 and oomcast_domain_thrashing
            unless on (instance, kind, cgroup, device) oomcast_domain_owner_info
          )

      - record: instance:oomcast_trouble:value
        labels: {audience: on-call, trouble: shm_full}
        expr: |
          max without (workload, namespace, pod, container, hpc_job, hpc_step) (
            1 - max_over_time(oomcast_domain_headroom_bytes{kind="shm"}[10m]) / oomcast_domain_limit_bytes > 0.5
            and last_over_time(oomcast_domain_headroom_bytes{kind="shm"}[5m] offset 10m)
            unless on (instance, kind, device) oomcast_domain_owner_info
          )

      - record: instance:oomcast_trouble:value
        labels: {audience: on-call, trouble: kill}
        expr: |
          max without (workload, namespace, pod, container, hpc_job, hpc_step) (
            oomcast_last_oom_kill_timestamp_seconds
            and ignoring (process, cause, kind) oomcast_last_oom_kill_info{kind=~"host|numa"}
          )

      - record: instance:oomcast_trouble:value
        labels: {audience: on-call, trouble: ownerless_kill}
        expr: |
          max without (container) (
            oomcast_last_oom_kill_timestamp_seconds{workload="", pod="", hpc_job=""}
            unless ignoring (process, cause, kind) oomcast_last_oom_kill_info{kind=~"host|numa"}
          )

      # Second, the same with labels that outlast an agent and a pod. `instance` becomes the node's
      # name, if there is one. `subject` names an owner's job; the first line that fits gives it.
      - record: node:oomcast_trouble:value
        expr: |
          max without (address) (label_replace(label_replace(
            instance:oomcast_trouble:value{audience="on-call"}
            or ignoring (subject) label_join(instance:oomcast_trouble:value{owner_name!=""}, "subject", "/", "namespace", "owner_kind", "owner_name")
            or ignoring (subject) label_join(instance:oomcast_trouble:value{pod!=""}, "subject", "/", "namespace", "pod")
            or ignoring (subject) label_replace(instance:oomcast_trouble:value{hpc_job!=""}, "subject", "slurm:$1", "hpc_job", "(.*)")
            or ignoring (subject) label_join(instance:oomcast_trouble:value{node!=""}, "subject", "/", "node", "user", "workload")
            or ignoring (subject) label_join(instance:oomcast_trouble:value, "subject", "/", "instance", "user", "workload"),
          "address", "$1", "instance", "(.*)"), "instance", "$1", "node", "(.+)"))

      # Third, the owners' alerts. A job has one kind at a time, since each gives way to a graver
      # one in ALERTS. This one comes before OomcastOomKill so that its last text tells of the kill.
      - alert: OomcastKillPredicted
        labels: {audience: owner, severity: warning}
        expr: |
          max without (trouble) (
            round(last_over_time(node:oomcast_trouble:value{audience="owner", trouble="forecast", kind=""}[5m]))
            and min_over_time(node:oomcast_trouble:value{audience="owner", trouble="forecast"}[5m]) < 86400 # seconds
          )
          unless on (subject) ALERTS{alertname=~"OomcastOomKill|OomcastThrashing", alertstate="firing"}
        annotations:
          summary: >-
            {{ $at := printf "instance=%q" $labels.instance }}{{ with $labels.node }}{{ $at = printf "node=%q" . }}{{ end -}}
            {{ $of := printf "%s,workload=%q,namespace=%q,pod=%q,container=%q,hpc_job=%q,hpc_step=%q" $at
                 $labels.workload $labels.namespace $labels.pod $labels.container $labels.hpc_job $labels.hpc_step -}}
            {{ $own := printf "on (instance, kind, cgroup, device) oomcast_domain_owner_info{%s,namespace=%q,user=%q}" $at $labels.namespace $labels.user -}}
            {{ or $labels.workload "A job" }}
            {{- with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }}
            {{- with $labels.hpc_job }} in Slurm job {{ . }}{{ end }}
            on {{ or $labels.node $labels.instance }}
            {{ if printf "oomcast_workload_seconds_to_kill{%s} and oomcast_workload_alarm{%s} == 1" $of $of | query -}}
              {{ if printf "oomcast_domain_seconds_to_kill{%s} == scalar(min(oomcast_workload_seconds_to_kill{%s})) and %s" $at $of $own | query -}}
              will be OOM-killed
              {{- else }}is at risk, because memory that it shares with others runs out{{ end }} in about {{ $value | humanizeDuration }}
            {{- else if printf "node:oomcast_trouble:value{trouble='forecast',subject=%q,instance=%q,workload=%q}" $labels.subject $labels.instance $labels.workload | query -}}
            shares its limit with a process that will be OOM-killed in about {{ $value | humanizeDuration }}
            {{- else if printf "time() - oomcast_last_oom_kill_timestamp_seconds{%s} < 7 * 60" $of | query -}}
            was OOM-killed, as forecast
            {{- else if printf "oomcast_domain_outlook_info{%s,outlook='fits'} unless on () (oomcast_domain_outlook_info{%s,outlook!='fits'} or (oomcast_domain_outlook_info{%s,outlook='kill'} unless %s))" $of $of $at $own | query -}}
            was forecast to be OOM-killed, and now fits its limit
            {{- else -}}
            was forecast to be OOM-killed, and is not known to be safe
            {{- end }}
          # It describes only a domain that is the owner's, and names only watched processes there.
          # The advice is the latest that was scraped, so it is not lost while the agent restarts.
          description: &owner_facts >-
            {{ $at := printf "instance=%q" $labels.instance }}{{ with $labels.node }}{{ $at = printf "node=%q" . }}{{ end -}}
            {{ $of := printf "%s,workload=%q,namespace=%q,pod=%q,container=%q,hpc_job=%q,hpc_step=%q" $at
                 $labels.workload $labels.namespace $labels.pod $labels.container $labels.hpc_job $labels.hpc_step -}}
            {{ $own := printf "on (instance, kind, cgroup, device) oomcast_domain_owner_info{%s,namespace=%q,user=%q}" $at $labels.namespace $labels.user -}}
            {{ $alarm := printf "oomcast_workload_alarm{%s} == 1" $of | query -}}
            {{ $domains := printf "oomcast_domain_headroom_bytes{%s}" $of -}}
            {{ if $alarm }}{{ $domains = printf "oomcast_domain_seconds_to_kill{%s} == scalar(min(oomcast_workload_seconds_to_kill{%s})) or oomcast_domain_thrashing{%s} == 1" $at $of $of }}{{ end -}}
            {{ range printf "bottomk(1, (%s) and %s)" $domains $own | query -}}
            {{ $it := printf "{instance=%q,kind=%q,cgroup=%q,device=%q}" .Labels.instance .Labels.kind .Labels.cgroup .Labels.device -}}
            {{ if .Labels.cgroup }}Cgroup {{ .Labels.cgroup }}{{ else if eq .Labels.kind "job" }}By Slurm's measure, job {{ .Labels.device }}{{ else }}/dev/shm{{ end }}
            {{- range print "oomcast_domain_unreclaimable_bytes" $it | query }} uses {{ .Value | humanize1024 }}B{{ end }}
            {{- range print "oomcast_domain_limit_bytes" $it | query }} of {{ .Value | humanize1024 }}B{{ end }}
            {{- range printf "round(oomcast_domain_earliest_kill_seconds%s)" $it | query }} and runs out in {{ .Value | humanizeDuration }}{{ end }}
            {{- range printf "round(oomcast_domain_latest_kill_seconds%s)" $it | query }} to {{ .Value | humanizeDuration }}{{ end }}.
            {{- range print "oomcast_domain_info" $it | query }}{{ $cause := .Labels.cause }} Cause: {{ $cause }}
              {{- if eq $cause "cow" }} (forked workers copy their parent's pages)
              {{- else if eq $cause "worker_growth" }} (workers' own memory grows)
              {{- else if eq $cause "main_growth" }} (a trainer's own memory grows)
              {{- else if eq $cause "shared_memory" }} (batches or other shared memory are kept)
              {{- else if eq $cause "tmpfs_files" }} (files pile up in a tmpfs, and outlive the job)
              {{- else if eq $cause "pinned_memory" }} (pinned host memory grows)
              {{- else if eq $cause "helper_growth" }} (a helper process grows)
              {{- else if eq $cause "thread_count" }} (there are ever more threads)
              {{- else if eq $cause "process_count" }} (there are ever more processes)
              {{- else if eq $cause "kernel_memory" }} (page tables or other kernel memory grow)
              {{- else if eq $cause "buffer_filling" }} (a buffer of fixed size is being filled)
              {{- else if eq $cause "neighbour" }} (another process under the same limit grows)
              {{- end }}.
            {{- end }}
            {{- range print "oomcast_domain_killer_info" $it | query }}{{ if ne .Labels.killer "kernel" }} Killer: {{ .Labels.killer }}.{{ end }}{{ end }}
            {{- range print "oomcast_domain_culprit_info" $it | query }}{{ if match `\(pid \d+\) of ` .Labels.process }} Culprit: {{ .Labels.process }}.{{ end }}{{ end }}
            {{- range print "oomcast_domain_victim_info" $it | query }}{{ if match `\(pid \d+\) of ` .Labels.process }} Likely victim: {{ .Labels.process }}.{{ end }}{{ end }}
            {{- else }}{{ if $alarm }}The limit is shared with other jobs on the node.
              {{- else }}No figures: the job or its alarm has ended, or its agent cannot be reached.{{ end }}
            {{- end }}
            {{- range printf "topk(1, timestamp(oomcast_workload_advice_info{%s}) or max_over_time(timestamp(oomcast_workload_advice_info{%s})[5m:5s]))" $of $of | query }}
              {{- with .Labels.holder }} Holder: {{ . }}.{{ end }}{{ with .Labels.fix }} Fix: {{ . }}{{ end }}
              {{- range printf "max(oomcast_workload_ask_for_bytes{%s} @ %.3f)" $of .Value | query }} Ask for {{ .Value | humanize1024 }}B.{{ end }}
            {{- end }}
          runbook_url: docs/alerts.md#oomcastkillpredicted

      # Once it fires, it keeps the labels of the first kill, whichever pod or step dies next. It
      # stands for an hour if the job's kills lie over five minutes apart.
      - alert: OomcastOomKill
        labels: {audience: owner, severity: warning}
        expr: |
          max without (alertstate, trouble) (
            topk by (subject) (1,
              ALERTS{alertname="OomcastOomKill", subject!=""}
              or on (subject) last_over_time(node:oomcast_trouble:value{audience="owner", trouble="kill"}[15m])
            )
          )
          and on (subject) (
            time() - max by (subject) (last_over_time(node:oomcast_trouble:value{trouble="kill"}[15m])) < 900 # seconds
            or
            time() - max by (subject) (last_over_time(node:oomcast_trouble:value{trouble="kill"}[15m])) < 3600
            and max by (subject) (last_over_time(node:oomcast_trouble:value{trouble="kill"}[15m]))
              - min by (subject) (min_over_time(node:oomcast_trouble:value{trouble="kill"}[1h])) > 300
          )
        annotations:
          summary: >-
            {{ range printf "topk(1, last_over_time(node:oomcast_trouble:value{trouble='kill',subject=%q}[15m]))" $labels.subject | query -}}
            {{ $kill := .Labels -}}
            {{ with $kill.workload }}A process of {{ . }}{{ else }}An unwatched process{{ end }}
            {{- with $kill.pod }} in pod {{ $kill.namespace }}/{{ . }}{{ end }}
            {{- with $kill.hpc_job }} in Slurm job {{ . }}{{ end }}
            on {{ or $kill.node $kill.instance }} was OOM-killed
            {{- end }}
          description: >-
            {{ range printf "topk(1, last_over_time(node:oomcast_trouble:value{trouble='kill',subject=%q}[15m]))" $labels.subject | query -}}
            {{ $kill := .Labels -}}
            {{ $at := printf "instance=%q" $kill.instance }}{{ with $kill.node }}{{ $at = printf "node=%q" . }}{{ end -}}
            {{ $of := printf "%s,workload=%q,namespace=%q,pod=%q,container=%q,hpc_job=%q,hpc_step=%q" $at
                 $kill.workload $kill.namespace $kill.pod $kill.container $kill.hpc_job $kill.hpc_step -}}
            Killed at {{ .Value | printf "%.0f" | humanizeTimestamp }}.
            {{- range printf "topk(1, oomcast_last_oom_kill_info{%s})" $of | query }}
              {{- with .Labels.process }} Victim: {{ . }}.{{ end }}
              {{- with .Labels.kind }} The {{ . }} ran out.{{ end }}
              {{- with .Labels.cause }} Cause: {{ . }}.{{ end }}
            {{- end }}
            {{- range printf "max(oomcast_oom_kills_total{%s}) > 1" $of | query }} It has lost {{ .Value }} processes there.{{ end }}
            {{- range printf "round(min(node:oomcast_trouble:value{trouble='forecast',subject=%q}))" $labels.subject | query }} The job runs out again in about {{ .Value | humanizeDuration }}.{{ end }}
            {{- range printf "topk(1, timestamp(oomcast_workload_advice_info{%s}) or max_over_time(timestamp(oomcast_workload_advice_info{%s})[1h:15s]))" $of $of | query }}
              {{- with .Labels.holder }} Holder: {{ . }}.{{ end }}{{ with .Labels.fix }} Fix: {{ . }}{{ end }}
              {{- range printf "max(oomcast_workload_ask_for_bytes{%s} @ %.3f)" $of .Value | query }} Ask for {{ .Value | humanize1024 }}B.{{ end }}
            {{- end }}
            {{- end }}
          runbook_url: docs/alerts.md#oomcastoomkill

      - alert: OomcastThrashing
        labels: {audience: owner, severity: warning}
        expr: |
          max without (trouble) (
            node:oomcast_trouble:value{audience="owner", trouble="thrashing"}
            or last_over_time(node:oomcast_trouble:value{audience="owner", trouble="thrashing"}[5m])
              and on (subject) ALERTS{alertname="OomcastThrashing", alertstate="firing"}
          )
          unless on (subject) ALERTS{alertname="OomcastOomKill", alertstate="firing"}
        for: 1m
        annotations:
          summary: >-
            {{ $labels.workload }}
            {{- with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }}
            {{- with $labels.hpc_job }} in Slurm job {{ . }}{{ end }}
            on {{ or $labels.node $labels.instance }}
            {{ if printf "node:oomcast_trouble:value{trouble='thrashing',subject=%q}" $labels.subject | query -}}
            has been stuck at its memory limit for over a minute, and can be killed at any moment
            {{- else }}was stuck at its memory limit{{ end }}
          description: *owner_facts
          runbook_url: docs/alerts.md#oomcastthrashing

      - alert: OomcastShmFilling
        labels: {audience: owner, severity: warning}
        expr: |
          (
            max without (trouble, kind) (
              min_over_time(node:oomcast_trouble:value{audience="owner", trouble="forecast", kind="shm"}[5m]) < 86400 # seconds
            )
            or on (subject, instance) max without (trouble) (
              last_over_time(node:oomcast_trouble:value{audience="owner", trouble="shm_full"}[5m]) > 0.95 # share
            )
          )
          unless on (subject) ALERTS{alertname=~"OomcastOomKill|OomcastThrashing|OomcastKillPredicted", alertstate="firing"}
        annotations:
          summary: >-
            {{ $it := printf "subject=%q,instance=%q" $labels.subject $labels.instance -}}
            /dev/shm of {{ or $labels.workload "the jobs" }}
            {{- with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }}
            {{- with $labels.hpc_job }} in Slurm job {{ . }}{{ end }}
            on {{ or $labels.node $labels.instance }}
            {{ range printf "round(min(node:oomcast_trouble:value{trouble='forecast',kind='shm',%s}))" $it | query -}}
            runs out in about {{ .Value | humanizeDuration }}
            {{- else }}{{ range printf "max(node:oomcast_trouble:value{trouble='shm_full',%s})" $it | query -}}
            is {{ .Value | humanizePercentage }} full
            {{- else }}was filling up{{ end }}{{ end }}
          description: *owner_facts
          runbook_url: docs/alerts.md#oomcastshmfilling

      - alert: OomcastCopyOnWriteGrowth
        labels: {audience: owner, severity: info}
        expr: |
          max without (trouble) (round(last_over_time(node:oomcast_trouble:value{audience="owner", trouble="cow"}[5m])))
          unless on (subject) ALERTS{alertname=~"OomcastOomKill|OomcastThrashing|OomcastKillPredicted|OomcastShmFilling", alertstate="firing"}
        annotations:
          summary: >-
            {{ $on := printf "node:oomcast_trouble:value{trouble='cow',subject=%q}" $labels.subject | query -}}
            Copy-on-write {{ if $on }}takes{{ else }}was taking{{ end }} {{ $labels.workload }}
            {{- with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }}
            {{- with $labels.hpc_job }} in Slurm job {{ . }}{{ end }}
            on {{ or $labels.node $labels.instance }}
            to its memory limit{{ if $on }} in about {{ $value | humanizeDuration }}{{ end }}
          description: *owner_facts
          runbook_url: docs/alerts.md#oomcastcopyonwritegrowth

      # An agent at a new address needs 10 minutes to see growth again, so this one is held for 15.
      - alert: OomcastRssGrowing
        labels: {audience: owner, severity: info}
        expr: |
          max without (trouble) (
            node:oomcast_trouble:value{audience="owner", trouble="growth"}
            or last_over_time(node:oomcast_trouble:value{audience="owner", trouble="growth"}[15m])
              and on (subject) ALERTS{alertname="OomcastRssGrowing", alertstate="firing"}
          ) > 104857600 # bytesPerHour
          unless on (subject) ALERTS{alertname=~"Oomcast.+", alertname!="OomcastRssGrowing", alertstate="firing"}
        for: 30m
        annotations:
          summary: >-
            A process of {{ $labels.workload }}
            {{- with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }}
            {{- with $labels.hpc_job }} in Slurm job {{ . }}{{ end }}
            on {{ or $labels.node $labels.instance }}
            {{ if printf "node:oomcast_trouble:value{trouble='growth',subject=%q}" $labels.subject | query }}keeps{{ else }}was{{ end }}
            growing, by {{ $value | humanize1024 }}B an hour
          description: >-
            {{ $at := printf "instance=%q" $labels.instance }}{{ with $labels.node }}{{ $at = printf "node=%q" . }}{{ end -}}
            {{ $of := printf "%s,workload=%q,namespace=%q,pod=%q,container=%q,hpc_job=%q,hpc_step=%q" $at
                 $labels.workload $labels.namespace $labels.pod $labels.container $labels.hpc_job $labels.hpc_step -}}
            Its own memory has only risen for 40 minutes or more.
            {{- range printf "oomcast_process_info{%s} and ignoring (pid, comm, cgroup, state, cow) topk(1, oomcast_process_rss_growth_bytes_per_second{%s})" $of $of | query }}
            Fastest: {{ with .Labels.rank }}rank {{ . }} {{ end }}{{ .Labels.role }}{{ with .Labels.worker }} {{ . }}{{ end }} (pid {{ .Labels.pid }}).
            {{- end }}
            {{ range printf "round(min(oomcast_workload_seconds_to_kill{%s}))" $of | query -}}
            It runs out of memory in about {{ .Value | humanizeDuration }}.
            {{- else }}No kill is foreseen yet.{{ end }}
          runbook_url: docs/alerts.md#oomcastrssgrowing

      # Last, on-call's alerts.
      - alert: OomcastKillPredicted
        labels: {audience: on-call, severity: warning}
        expr: |
          max without (trouble) (
            round(last_over_time(node:oomcast_trouble:value{audience="on-call", trouble="forecast", kind!="shm"}[5m]))
            and min_over_time(node:oomcast_trouble:value{audience="on-call", trouble="forecast"}[5m]) < 86400 # seconds
          )
        annotations: &node_forecast
          summary: &node_runs_out >-
            {{ $it := printf "audience='on-call',instance=%q,kind=%q,device=%q" $labels.instance $labels.kind $labels.device -}}
            {{ if eq $labels.kind "shm" }}The shared /dev/shm{{ else if eq $labels.kind "host" }}The memory{{ else if eq $labels.kind "numa" }}NUMA node {{ $labels.device }}{{ else }}A shared memory limit{{ end }}
            of {{ or $labels.node $labels.instance }}
            {{ range printf "round(node:oomcast_trouble:value{trouble='forecast',%s})" $it | query -}}
            runs out in about {{ .Value | humanizeDuration }}
            {{- else }}{{ range printf "node:oomcast_trouble:value{trouble='shm_full',%s}" $it | query -}}
            is {{ .Value | humanizePercentage }} full
            {{- else }}was running out, and is not known to be safe{{ end }}{{ end }}
          description: &node_facts >-
            {{ $at := printf "instance=%q" $labels.instance }}{{ with $labels.node }}{{ $at = printf "node=%q" . }}{{ end -}}
            {{ $of := printf "{%s,kind=%q,device=%q}" $at $labels.kind $labels.device -}}
            {{ $shared := printf "unless on (instance, kind, cgroup, device) oomcast_domain_owner_info%s" $of -}}
            {{ range printf "bottomk(1, oomcast_domain_seconds_to_kill%s %s) or on () bottomk(1, oomcast_domain_headroom_bytes%s %s)" $of $shared $of $shared | query -}}
            {{ $it := printf "{instance=%q,kind=%q,cgroup=%q,device=%q}" .Labels.instance .Labels.kind .Labels.cgroup .Labels.device -}}
            {{ with .Labels.cgroup }}Cgroup {{ . }}{{ else }}It{{ end }}
            {{- range print "oomcast_domain_unreclaimable_bytes" $it | query }} uses {{ .Value | humanize1024 }}B{{ end }}
            {{- range print "oomcast_domain_limit_bytes" $it | query }} of {{ .Value | humanize1024 }}B{{ end }}
            {{- range printf "round(oomcast_domain_earliest_kill_seconds%s)" $it | query }} and runs out in {{ .Value | humanizeDuration }}{{ end }}
            {{- range printf "round(oomcast_domain_latest_kill_seconds%s)" $it | query }} to {{ .Value | humanizeDuration }}{{ end }}.
            {{- range print "oomcast_domain_info" $it | query }} Cause: {{ .Labels.cause }}.{{ end }}
            {{- range print "oomcast_domain_killer_info" $it | query }}{{ if ne .Labels.killer "kernel" }} Killer: {{ .Labels.killer }}.{{ end }}{{ end }}
            {{- range print "oomcast_domain_culprit_info" $it | query }} Culprit: {{ .Labels.process }}.{{ end }}
            {{- range print "oomcast_domain_victim_info" $it | query }} Likely victim: {{ .Labels.process }}.{{ end }}
            {{- else }}No figures: the limit is gone, or the agent cannot be reached.
            {{- end }}
          runbook_url: docs/alerts.md#oomcastkillpredicted

      - alert: OomcastKillPredicted
        labels: {audience: on-call, severity: critical}
        expr: |
          max without (trouble) (
            round(last_over_time(node:oomcast_trouble:value{audience="on-call", trouble="forecast", kind!="shm"}[5m]))
            and min_over_time(node:oomcast_trouble:value{audience="on-call", trouble="forecast"}[5m]) < 1800 # criticalSeconds
          )
        annotations: *node_forecast

      - alert: OomcastShmFilling
        labels: {audience: on-call, severity: warning}
        expr: |
          max without (trouble) (
            min_over_time(node:oomcast_trouble:value{audience="on-call", trouble="forecast", kind="shm"}[5m]) < 86400 # seconds
            or
            last_over_time(node:oomcast_trouble:value{audience="on-call", trouble="shm_full"}[5m]) > 0.95 # share
          )
        annotations: &node_shm
          summary: *node_runs_out
          description: *node_facts
          runbook_url: docs/alerts.md#oomcastshmfilling

      - alert: OomcastShmFilling
        labels: {audience: on-call, severity: critical}
        expr: |
          max without (trouble) (
            min_over_time(node:oomcast_trouble:value{audience="on-call", trouble="forecast", kind="shm"}[5m]) < 1800 # criticalSeconds
          )
        annotations: *node_shm

      - alert: OomcastThrashing
        labels: {audience: on-call, severity: critical}
        expr: |
          max without (trouble) (
            node:oomcast_trouble:value{audience="on-call", trouble="thrashing"}
            or last_over_time(node:oomcast_trouble:value{audience="on-call", trouble="thrashing"}[5m])
              and on (instance, kind, device) ALERTS{alertname="OomcastThrashing", alertstate="firing"}
          )
        for: 1m
        annotations:
          summary: >-
            Jobs on {{ or $labels.node $labels.instance }}
            {{ if printf "node:oomcast_trouble:value{audience='on-call',trouble='thrashing',instance=%q}" $labels.instance | query }}have been{{ else }}were{{ end }}
            stuck at a memory limit that they share for over a minute
          description: *node_facts
          runbook_url: docs/alerts.md#oomcastthrashing

      - alert: OomcastOomKill
        labels: {audience: on-call, severity: warning}
        expr: |
          time() - max without (trouble) (
            last_over_time(node:oomcast_trouble:value{audience="on-call", trouble="kill"}[15m])
          ) < 900 # seconds
        annotations:
          summary: A process was OOM-killed because {{ or $labels.node $labels.instance }} ran out of memory
          description: &node_kill >-
            {{ $at := printf "instance=%q" $labels.instance }}{{ with $labels.node }}{{ $at = printf "node=%q" . }}{{ end -}}
            {{ $when := printf "(time() - %.3f)" $value -}}
            Killed at {{ query $when | first | value | printf "%.0f" | humanizeTimestamp }}.
            {{- range printf "topk(1, oomcast_last_oom_kill_info{%s} and ignoring (process, cause, kind) abs(oomcast_last_oom_kill_timestamp_seconds{%s} - %s) < 0.01)" $at $at $when | query }}
              {{- with .Labels.process }} Victim: {{ . }}{{ end }}
              {{- with .Labels.workload }} of {{ . }}{{ end }}
              {{- if .Labels.pod }} in pod {{ .Labels.namespace }}/{{ .Labels.pod }}{{ end }}
              {{- with .Labels.hpc_job }} in Slurm job {{ . }}{{ end }}.
              {{- with .Labels.cause }} Cause: {{ . }}.{{ end }}
            {{- end }}
            {{ with $labels.node }}The report is at /api/v1/kills of the agent on {{ . }}{{ else }}The report is at http://{{ $labels.instance }}/api/v1/kills{{ end }}
          runbook_url: docs/alerts.md#oomcastoomkill

      - alert: OomcastOomKill
        labels: {audience: on-call, severity: info}
        expr: |
          time() - max without (trouble) (
            last_over_time(node:oomcast_trouble:value{audience="on-call", trouble="ownerless_kill"}[15m])
          ) < 900 # seconds
        annotations:
          summary: An unwatched process on {{ or $labels.node $labels.instance }} was OOM-killed at a limit of its own
          description: *node_kill
          runbook_url: docs/alerts.md#oomcastoomkill

  - name: oomcast-agents
    interval: 30s
    rules:
      - alert: OomcastAgentDown
        labels: {audience: on-call, severity: warning}
        expr: up{job="oomcast"} == 0
        for: 5m
        annotations:
          summary: The oomcast agent on {{ or $labels.node $labels.instance }} is down
          description: >-
            Prometheus has not reached the agent on {{ or $labels.node $labels.instance }} for 5 minutes.
            Jobs on this node get no warning of a kill.
          runbook_url: docs/alerts.md#oomcastagentdown

      - alert: OomcastAgentsMissing
        labels: {audience: on-call, severity: warning}
        expr: absent(up{job="oomcast"})
        for: 15m
        annotations:
          summary: Prometheus knows of no oomcast agent
          description: >-
            The scrape job "oomcast" has had no target for 15 minutes. No job gets a warning of a kill.
          runbook_url: docs/alerts.md#oomcastagentsmissing

      # A 5m window under `for: 10m` lets a single failure pass. Events are rare, so one counts.
      - alert: OomcastAgentDegraded
        labels: {audience: on-call, severity: warning}
        expr: |
          max without (probe, ring, outcome, source, version) (
               label_replace(increase(oomcast_samples_total[5m]) == 0, "reason", "not_sampling", "", "")
            or label_replace(increase(oomcast_sample_failures_total[5m]) > 0, "reason", "samples_failing", "", "")
            or label_replace(last_over_time(oomcast_build_info{source="procfs"}[5m]), "reason", "no_ebpf", "", "")
            or label_replace(
                 last_over_time(oomcast_probe_attached[5m]) == 0
                 unless on (instance) last_over_time(oomcast_build_info{source="procfs"}[5m]),
                 "reason", "probe_missing", "", "")
            or label_replace(increase(oomcast_lost_events_total[5m]) > 0, "reason", "events_lost", "", "")
            or label_replace(increase(oomcast_map_failures_total[5m]) > 0, "reason", "maps_failing", "", "")
            or label_replace(last_over_time(oomcast_processes_over_cap[5m]) > 0, "reason", "process_cap", "", "")
            or label_replace(last_over_time(oomcast_series_dropped[5m]) > 0, "reason", "series_cap", "", "")
            or label_replace(increase(oomcast_write_failures_total[5m]) > 0, "reason", "writes_failing", "", "")
            or label_replace(last_over_time(oomcast_kubernetes_connected[5m]) == 0, "reason", "kubernetes_unreachable", "", "")
            or label_replace(
                 increase(oomcast_kubernetes_events_total{outcome="failed"}[30m]) > 0,
                 "reason", "kubernetes_events_failing", "", "")
          )
        for: 10m
        annotations:
          summary: >-
            The oomcast agent on {{ or $labels.node $labels.instance }} is degraded: {{ $labels.reason }}
          description: >-
            {{ $reason := $labels.reason }}For 10 minutes or more,
            {{- if eq $reason "not_sampling" }} it has taken no sample, so its figures are stale
            {{- else if eq $reason "samples_failing" }} some samples have failed
            {{- else if eq $reason "no_ebpf" }} it has run on procfs alone, without its probes
            {{- else if eq $reason "probe_missing" }} it has lacked the figures of these probes:
              {{- range printf "oomcast_probe_attached{instance=%q} == 0" $labels.instance | query | sortByLabel "probe" }} {{ .Labels.probe }}{{ end }}
            {{- else if eq $reason "events_lost" }} it has lost kernel events to a full ring buffer
            {{- else if eq $reason "maps_failing" }} the kernel has refused it BPF map entries
            {{- else if eq $reason "process_cap" }} --max-processes has left processes unwatched
            {{- else if eq $reason "series_cap" }} --max-series has left series out
            {{- else if eq $reason "writes_failing" }} it has failed to write reports, history or the recording
            {{- else if eq $reason "kubernetes_unreachable" }} it has not reached the API server, so new pods lack labels
            {{- else }} a Kubernetes Event has gone unsent
            {{- end }}.
          runbook_url: docs/alerts.md#oomcastagentdegraded

      # An expired certificate stops the scrapes, so the alert stands while the agent is down.
      - alert: OomcastCertificateExpiring
        labels: {audience: on-call, severity: warning}
        expr: |
          last_over_time(oomcast_tls_certificate_expiry_timestamp_seconds[5m]) - time() < 604800 # seconds
          or on (instance) (
            topk by (instance) (1, max without (alertstate) (ALERTS{alertname="OomcastCertificateExpiring"}))
            and on (instance) up{job="oomcast"} == 0
          )
        annotations:
          summary: >-
            The certificate of the oomcast agent on {{ or $labels.node $labels.instance }}
            {{ range printf "round(last_over_time(oomcast_tls_certificate_expiry_timestamp_seconds{instance=%q}[30d]) - time()) > 0" $labels.instance | query -}}
            expires in {{ .Value | humanizeDuration }}
            {{- else }}has expired{{ end }}
          description: >-
            Prometheus cannot scrape an agent whose certificate has expired, and its jobs then get no
            alerts. Renew the certificate; the agent reads it again within a minute.
          runbook_url: docs/alerts.md#oomcastcertificateexpiring

      - alert: OomcastWebhookFailing
        labels: {audience: on-call, severity: warning}
        expr: max without (outcome) (increase(oomcast_webhook_posts_total{outcome="failed"}[30m])) > 0
        annotations:
          summary: The oomcast agent on {{ or $labels.node $labels.instance }} failed to post to its webhook
          description: A post has failed in the last 30 minutes. The agent's log has the reason.
          runbook_url: docs/alerts.md#oomcastwebhookfailing

      - alert: OomcastReloadFailing
        labels: {audience: on-call, severity: warning}
        expr: increase(oomcast_reload_failures_total[1h]) > 0
        annotations:
          summary: The oomcast agent on {{ or $labels.node $labels.instance }} could not read a renewed file
          description: >-
            It goes on with the certificate, token or webhook that it had, and may fail at its next
            start. Its log names the file.
          runbook_url: docs/alerts.md#oomcastreloadfailing
