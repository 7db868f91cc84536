# Prometheus recording rules for the dashboards; see docs/alerts.md. They make a few series a job
# and a node, and read no process series, so they work with any --process-series. A rule may read
# those above it.
groups:
  - name: oomcast-fleet
    interval: 15s
    rules:
      # The forecasts that come first, with their cause.
      - record: domain:oomcast_seconds_to_kill:first
        expr: |
          (oomcast_domain_seconds_to_kill and oomcast_domain_runs_out_first == 1)
          * ignoring (shape, cause) group_left (cause) oomcast_domain_info

      # Each job's time left, with the kind and cause of the limit behind it: one of its own, or else
      # the node's soonest shared one if the times agree, or else without those two labels.
      - record: workload:oomcast_seconds_to_kill:min
        expr: |
          oomcast_workload_seconds_to_kill
            * ignoring (kind, cause) group_left (kind, cause) group without (cgroup, device) (
              bottomk without (kind, cgroup, device, cause) (1, domain:oomcast_seconds_to_kill:first{workload!=""})
            )
          or ignoring (kind, cause) oomcast_workload_seconds_to_kill
            == on (instance) group_left (kind, cause)
              bottomk by (instance) (1, domain:oomcast_seconds_to_kill:first{workload=""})
          or ignoring (kind, cause) oomcast_workload_seconds_to_kill

      # The share in use, swap included, of the fullest limit that is the job's alone.
      - record: workload:oomcast_used:max_ratio
        expr: |
          max without (cgroup, device) (
            topk without (kind, cgroup, device) (1,
              1 - oomcast_domain_headroom_bytes{workload!=""}
                / (oomcast_domain_limit_bytes + oomcast_domain_swap_limit_bytes > 0)
            )
          )

      # The smallest limit that is the job's alone, and what the job uses.
      - record: workload:oomcast_limit_bytes:min
        expr: min without (kind, cgroup, device) (oomcast_domain_limit_bytes{workload!="", kind=~"cgroup|job"})

      - record: workload:oomcast_used_bytes:max
        expr: max without (kind, cgroup, device) (oomcast_domain_unreclaimable_bytes{workload!="", kind=~"cgroup|job"})

      # When the latest kill happened, with its victim and cause.
      - record: workload:oomcast_last_oom_kill:timestamp_seconds
        expr: |
          oomcast_last_oom_kill_info
          * ignoring (process, cause, kind) group_left () oomcast_last_oom_kill_timestamp_seconds

      - record: instance:oomcast_probes_missing:count
        expr: sum without (probe) (1 - oomcast_probe_attached)

      - record: instance:oomcast_lost_events:rate5m
        expr: sum without (ring) (rate(oomcast_lost_events_total[5m]))

      - record: instance:oomcast_sample_duration_seconds:mean5m
        expr: rate(oomcast_sample_duration_seconds_total[5m]) / (rate(oomcast_samples_total[5m]) > 0)

  # Memory that was asked for. Limits nest, so these rules choose limits that do not overlap.
  - name: oomcast-requests
    interval: 15s
    rules:
      # The limit of each pod and each Slurm job: that of its cgroup, or else Slurm's --mem. A Slurm
      # job inside a pod is part of the pod.
      - record: domain:oomcast_pod_or_job_limit:info
        expr: |
          group by (instance, kind, cgroup, device, hpc_job) (
            oomcast_domain_limit_bytes{
              cgroup=~`.*(pod[0-9a-f_-]{32,36}(\.slice)?|/job_\d+|slurmstepd\.scope/s\w{13})`,
              cgroup!~`.*(pod[0-9a-f_-]{32,36}(\.slice)?|/job_\d+|slurmstepd\.scope/s\w{13})/.*`}
            or on (instance, hpc_job) oomcast_domain_limit_bytes{kind="job", pod=""}
          )

      # Outside those, each innermost limit that has one owner. No job asked for a slice's limit.
      # `path` and `within` are the cgroups to compare: its own, and that of its pod or Slurm job.
      - record: domain:oomcast_other_limit:info
        expr: |
          group by (instance, kind, cgroup) (
            label_replace(label_replace(
              oomcast_domain_owner_info{kind="cgroup", cgroup!~`/|.*\.slice`},
              "path", "$1", "cgroup", "(.*)"),
              "within", "$1", "cgroup", `(.*?(pod[0-9a-f_-]{32,36}(\.slice)?|/job_\d+|slurmstepd\.scope/s\w{13}))(/.*)?`)
            unless on (instance, within)
              label_replace(domain:oomcast_pod_or_job_limit:info{kind="cgroup"}, "within", "$1", "cgroup", "(.*)")
            unless on (instance, hpc_job) domain:oomcast_pod_or_job_limit:info{kind="job"}
            unless on (instance, path) (
              label_replace(oomcast_domain_limit_bytes, "path", "$1", "cgroup", "(.+)(/[^/]+){1}")
              or label_replace(oomcast_domain_limit_bytes, "path", "$1", "cgroup", "(.+)(/[^/]+){2}")
              or label_replace(oomcast_domain_limit_bytes, "path", "$1", "cgroup", "(.+)(/[^/]+){3}")
              or label_replace(oomcast_domain_limit_bytes, "path", "$1", "cgroup", "(.+)(/[^/]+){4}")
              or label_replace(oomcast_domain_limit_bytes, "path", "$1", "cgroup", "(.+)(/[^/]+){5}")
              or label_replace(oomcast_domain_limit_bytes, "path", "$1", "cgroup", "(.+)(/[^/]+){6}")
            )
          )

      - record: domain:oomcast_asked_bytes:limit
        expr: |
          max without (workload, container, hpc_step) (
            oomcast_domain_limit_bytes * on (instance, kind, cgroup, device) group_left (user, account) (
              topk by (instance, kind, cgroup, device) (1, oomcast_domain_owner_info)
                and on (instance, kind, cgroup, device) (domain:oomcast_pod_or_job_limit:info or domain:oomcast_other_limit:info)
              or on (instance, kind, cgroup, device) domain:oomcast_pod_or_job_limit:info
            )
          )

      - record: domain:oomcast_asked_bytes:used
        expr: |
          0 * domain:oomcast_asked_bytes:limit + on (instance, kind, cgroup, device) group_left ()
            max by (instance, kind, cgroup, device) (oomcast_domain_unreclaimable_bytes)

      - record: owner:oomcast_asked_bytes:sum
        expr: sum by (namespace, user, account) (domain:oomcast_asked_bytes:limit)

      - record: owner:oomcast_used_bytes:sum
        expr: sum by (namespace, user, account) (domain:oomcast_asked_bytes:used)

  # Kills and what they cost. A series that ends in :new has a sample only when there was a kill,
  # and each kill is in one sample, so add them up with sum_over_time(). increase() would miss a job
  # that dies before its first scrape. `offset 1s` leaves out the present evaluation, and `[1s]` all
  # others: after a restart of Prometheus, a plain selector would repeat the last kills.
  - name: oomcast-kills
    interval: 15s
    rules:
      # The GPUs and MIG instances that each container and Slurm job holds. FB_USED is read because
      # MIG instances have no GPU_UTIL. Without honor_labels, the job's labels arrive as exported_*.
      # An idle GPU has the labels of dcgm-exporter's own pod, which `up` has too.
      - record: gpu:oomcast_allocation:info
        expr: |
          group by (UUID, GPU_I_ID, allocation) (
            label_replace(DCGM_FI_DEV_FB_USED{hpc_job!=""}, "allocation", "$1", "hpc_job", "(.*)")
            or label_join(label_replace(label_replace(label_replace(
              DCGM_FI_DEV_FB_USED{hpc_job="", exported_pod!=""}
                or (DCGM_FI_DEV_FB_USED{hpc_job="", pod!=""} unless on (job, instance, namespace, pod) up),
              "namespace", "$1", "exported_namespace", "(.+)"),
              "pod", "$1", "exported_pod", "(.+)"),
              "container", "$1", "exported_container", "(.+)"),
              "allocation", "/", "namespace", "pod", "container")
          )

      # The size of each MIG instance, from its profile, such as "3g.40gb". A whole GPU has 1.
      - record: gpu:oomcast_slices:count
        expr: |
          7 * group by (UUID, GPU_I_ID) (DCGM_FI_DEV_FB_USED{GPU_I_PROFILE=~"7g.*"})
          or 4 * group by (UUID, GPU_I_ID) (DCGM_FI_DEV_FB_USED{GPU_I_PROFILE=~"4g.*"})
          or 3 * group by (UUID, GPU_I_ID) (DCGM_FI_DEV_FB_USED{GPU_I_PROFILE=~"3g.*"})
          or 2 * group by (UUID, GPU_I_ID) (DCGM_FI_DEV_FB_USED{GPU_I_PROFILE=~"2g.*"})
          or 1 * group by (UUID, GPU_I_ID) (DCGM_FI_DEV_FB_USED{GPU_I_PROFILE=~"1g.*"})
          or on (UUID) group by (UUID) (DCGM_FI_DEV_FB_USED{GPU_I_ID=""})

      # A GPU is divided among its MIG instances by size, and equally among the jobs that share it.
      - record: allocation:oomcast_gpus:sum
        expr: |
          sum by (allocation) (
            gpu:oomcast_allocation:info * on (UUID, GPU_I_ID) group_left () (
              gpu:oomcast_slices:count / count by (UUID, GPU_I_ID) (gpu:oomcast_allocation:info)
              / on (UUID) group_left () sum by (UUID) (gpu:oomcast_slices:count)
            )
          )

      # The counters of workloads that have had a kill, as this evaluation saw them. One query reads
      # all three, so that they are of one scrape.
      - record: workload:oomcast_kill_counters:seen
        expr: |
          label_replace(label_join(label_replace(
            {__name__=~"oomcast_(oom_kills_total|workload_killed_run_seconds_total|last_oom_kill_timestamp_seconds)"},
            "counter", "$1", "__name__", ".*(kills|run_seconds|timestamp).*"),
            "allocation", "/", "namespace", "pod", "container"),
            "allocation", "$1", "hpc_job", "(.+)")
          and ignoring (counter, allocation) last_over_time(oomcast_last_oom_kill_timestamp_seconds[1d])

      # Exactly one series for each workload, to join with. `owner` is its namespace, or else its
      # user. `title` tells it from the owner's other workloads on the node: "train-0/main train.py",
      # "4711.0 train.py". It follows the rule above, so that it has every workload which that one saw.
      - record: workload:oomcast_owner:info
        expr: |
          label_replace(label_join(label_replace(label_replace(label_join(
            label_replace(label_replace(label_replace(
              topk by (instance, workload, namespace, pod, container, hpc_job, hpc_step) (1,
                group by (instance, workload, namespace, pod, container, hpc_job, hpc_step, user, account) (
                  oomcast_workload_info
                  or on (instance, workload, namespace, pod, container, hpc_job, hpc_step) oomcast_oom_kills_total
                )
              ),
              "owner", "unknown", "", ""),
              "owner", "$1", "user", "(.+)"),
              "owner", "$1", "namespace", "(.+)"),
            "title", "/", "pod", "container", "hpc_job", "hpc_step"),
            "title", "$1", "title", "/*(.*?)/*"),
            "title", "$1.$2", "title", `(\d+)/(\w+)`),
            "title", " ", "title", "workload"),
            "title", "$1", "title", " ?(.*?) ?")

      - record: workload:oomcast_last_oom_kill_with_owner:timestamp_seconds
        expr: |
          workload:oomcast_last_oom_kill:timestamp_seconds
          * on (instance, workload, namespace, pod, container, hpc_job, hpc_step)
            group_left (user, account, owner, title) workload:oomcast_owner:info

      # What the counters have gained, where the latest kill has not been seen before. If the count
      # of kills has not risen, the counters have started again.
      - record: workload:oomcast_kill_counters:new
        expr: |
          (
            clamp_min(workload:oomcast_kill_counters:seen - last_over_time(workload:oomcast_kill_counters:seen[1d] offset 1s), 0)
              and ignoring (counter)
                workload:oomcast_kill_counters:seen{counter="kills"} > last_over_time(workload:oomcast_kill_counters:seen{counter="kills"}[1d] offset 1s)
            or workload:oomcast_kill_counters:seen
          )
          * ignoring (counter) group_left () group without (counter) (
            workload:oomcast_kill_counters:seen{counter="timestamp"} > time() - 3600
            unless workload:oomcast_kill_counters:seen{counter="timestamp"}
              < 0.001 + last_over_time(workload:oomcast_kill_counters:seen{counter="timestamp"}[1d] offset 1s)
          )

      # Processes killed.
      - record: workload:oomcast_oom_kills:new
        expr: |
          max without (counter, allocation) (last_over_time(workload:oomcast_kill_counters:new{counter="kills"}[1s]))
          * on (instance, workload, namespace, pod, container, hpc_job, hpc_step) group_left (user, account) workload:oomcast_owner:info

      # The run that a kill ended, once for each container and Slurm job, however many workloads
      # and nodes report it.
      - record: allocation:oomcast_killed_run_seconds:new
        expr: topk by (allocation) (1, last_over_time(workload:oomcast_kill_counters:new{counter="run_seconds"}[1s]))

      # That run, less the part which an earlier kill in the container or job may have covered: at
      # most the longest such run, and nothing since the last such kill. dcgm-exporter drops a job's
      # labels when the job dies, so its GPUs are looked up in the past.
      - record: workload:oomcast_lost_gpu_hours:new
        expr: |
          max without (counter, allocation) (
            clamp_min(
              last_over_time(allocation:oomcast_killed_run_seconds:new[1s]) - on (allocation) group_left () min by (allocation) (
                label_replace(
                  max by (allocation) (max_over_time(allocation:oomcast_killed_run_seconds:new[1d] offset 1s))
                  or 0 * max by (allocation) (allocation:oomcast_killed_run_seconds:new), "bound", "longest run", "", "")
                or clamp_min(
                  max by (allocation) (allocation:oomcast_killed_run_seconds:new)
                  - max by (allocation) (workload:oomcast_kill_counters:seen{counter="timestamp"})
                  + max by (allocation) (max_over_time(workload:oomcast_kill_counters:seen{counter="timestamp"}[1d] offset 1s)), 0)
              ), 0) / 3600
            * on (allocation) group_left ()
              (max_over_time(allocation:oomcast_gpus:sum[5m]) or last_over_time(allocation:oomcast_gpus:sum[1h]))
          )
          * on (instance, workload, namespace, pod, container, hpc_job, hpc_step) group_left (user, account) workload:oomcast_owner:info
