#include "exporters/prometheus/metrics.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "agent/base/units.h"
#include "exporters/prometheus/process_series.h"
#include "exporters/text/names.h"
#include "exporters/text/owner_advice.h"

namespace oomcast {
namespace {

double flag(bool value) {
  return value ? 1 : 0;
}

Labels labels_of(const Workload& workload, Labels labels = {}) {
  labels = with(std::move(labels), "workload", workload.name);
  for (const auto& [name, value] : placement_labels(workload))
    labels = with(std::move(labels), name, value);
  return labels;
}

Labels labels_of(const Identity& who) {
  Labels labels = with(labels_of(who.workload), "rank", who.rank ? std::to_string(*who.rank) : "");
  labels = with(std::move(labels), "role", name_of(who.role));
  if (who.role == Role::worker) return with(std::move(labels), "worker", std::to_string(who.slot));
  return with(std::move(labels), "slot", who.slot > 0 ? std::to_string(who.slot) : "");
}

Labels labels_of(const DomainState& domain) {
  Labels labels = with({}, "kind", name_of(domain.sample.kind));
  labels = with(std::move(labels), "cgroup", domain.sample.cgroup);
  labels = with(std::move(labels), "device", device_name(domain.sample));
  return labels_of(common_to(domain), std::move(labels));
}

Labels with_owner(Labels labels, const Owner& owner) {
  for (const auto& [name, value] : owner_labels(owner))
    labels = with(std::move(labels), name, value);
  return labels;
}

// An alarm that knows no holder yet is better served by the kill before it.
void add_advice(SeriesSet& set, const Workload& workload, const WorkloadState& state) {
  const bool kill_knows_more = state.last_kill && state.alarm && state.alarm->in_a_row > 1 &&
                               state.alarm->diagnosis.holders.empty();
  const auto& basis = state.alarm && !kill_knows_more ? state.alarm : state.last_kill;
  if (!basis || workload.name.empty()) return;
  const OwnerAdvice advice = advice_for(workload, *basis);
  if (!advice.fix.empty() || !advice.holder.empty()) {
    set.add("workload_advice_info",
            "What keeps the memory and what to change, at an alarm or kill.",
            with(with(labels_of(workload), "holder", advice.holder), "fix", advice.fix), 1.0);
  }
  if (advice.ask_for) {
    set.add("workload_ask_for_bytes", "The limit to ask for, at an alarm or kill.",
            labels_of(workload), std::ceil(*advice.ask_for));
  }
}

void add_workload(SeriesSet& set, const Workload& workload, const WorkloadState& state) {
  const Labels labels = labels_of(workload);
  set.add("workload_info", "Whose the workload is.", with_owner(labels, state.owner), 1.0);
  set.add("oom_kills_total", "Processes killed for lack of memory.", labels, state.oom_kills);
  set.add("workload_killed_run_seconds_total", "Time that the workload had run before its kills.",
          labels, to_seconds(state.killed_run_ns));
  add_advice(set, workload, state);
  if (state.last_kill_unix_ns) {
    set.add("last_oom_kill_timestamp_seconds", "When the latest OOM kill happened.", labels,
            to_seconds(*state.last_kill_unix_ns));
  }
  if (state.last_victim) {
    const Labels kill = with(with(labels, "process", describe(*state.last_victim)), "cause",
                             name_of(state.last_cause));
    set.add("last_oom_kill_info", "The latest OOM kill's victim and cause, and what ran out.",
            with(kill, "kind", name_of(state.last_kind)), 1.0);
  }
  for (const auto& [role, bytes] : state.max_rss) {
    set.add("workload_max_rss_bytes", "Highest MaxRSS of any process of a role, ended or not.",
            with(labels, "role", name_of(role)), bytes);
  }
}

void add_forecast(SeriesSet& set, const Labels& labels, const DomainState& domain) {
  const Forecast& forecast = domain.forecast;
  set.add("domain_info", "The shape of the domain's growth and its cause.",
          with(with(labels, "shape", name_of(forecast.shape)), "cause",
               name_of(domain.diagnosis.cause)),
          1.0);
  set.add("domain_outlook_info", "Whether the domain runs out, fits, or that is unknown.",
          with(labels, "outlook", name_of(forecast.outlook)), 1.0);
  set.add("domain_killer_info", "Who acts first when the domain fills.",
          with(labels, "killer", name_of(domain.sample.killer)), 1.0);
  set.add("domain_alarm", "1 while people should be told that the domain runs out or is stuck.",
          labels, flag(forecast.alarm));
  set.add("domain_growth_bytes_per_second", "Present growth of the memory that counts to a kill.",
          labels, forecast.bytes_per_second);
  if (forecast.plateau) {
    set.add("domain_plateau_bytes", "Where use is expected to level off.", labels,
            *forecast.plateau);
  }
  if (const auto& culprit = domain.diagnosis.culprit) {
    set.add("domain_culprit_info", "The process with the largest part in the growth.",
            with(labels, "process", full_name(*culprit)), 1.0);
  }
  if (forecast.victim && (forecast.kill || domain.thrashing)) {
    set.add("domain_victim_info", "The process that is expected to be killed.",
            with(labels, "process", full_name(*forecast.victim)), 1.0);
  }
  if (!forecast.kill) return;
  set.add("domain_seconds_to_kill", "Forecast time until the domain runs out.", labels,
          forecast.kill->seconds);
  set.add("domain_earliest_kill_seconds", "Early end of the forecast's range.", labels,
          forecast.kill->earliest);
  set.add("domain_latest_kill_seconds", "Late end of the forecast's range.", labels,
          forecast.kill->latest);
  set.add("domain_runs_out_first", "1 if no other domain of the same job runs out sooner.", labels,
          flag(domain.first));
}

void add_domain(SeriesSet& set, const DomainState& domain) {
  const Labels labels = labels_of(domain);
  const DomainSample& sample = domain.sample;
  if (domain.owner) {
    set.add("domain_owner_info", "Whose limit it is. A domain without this is the node's.",
            with_owner(labels, *domain.owner), 1.0);
  }
  set.add("domain_limit_bytes", "The memory limit, without swap.", labels, sample.limit);
  set.add("domain_unreclaimable_bytes", "Resident memory that is not page cache.", labels,
          sample.unreclaimable());
  set.add("domain_page_cache_bytes", "Reclaimable page cache.", labels, sample.page_cache);
  set.add("domain_dirty_bytes", "Page cache that must be written before it can be reclaimed.",
          labels, sample.dirty);
  set.add("domain_swap_bytes", "Swap in use.", labels, sample.swap);
  set.add("domain_swap_limit_bytes", "The most swap that the domain could use.", labels,
          sample.swap_limit);
  set.add("domain_headroom_bytes", "Memory and swap left before a kill.", labels,
          sample.headroom());
  set.add("domain_thrashing", "1 if the domain is stuck at its limit without a kill.", labels,
          flag(domain.thrashing));
  add_forecast(set, labels, domain);
}

void add_agent(SeriesSet& set, const NodeState& state, const AgentStats& stats) {
  const SourceHealth& health = state.health;
  set.add("build_info", "The agent's version and source.",
          with(with({}, "version", stats.version), "source", health.source), 1.0);
  for (const ProbeStatus& probe : health.probes) {
    set.add("probe_attached", "1 if the probe works, 0 if its figures are missing.",
            with({}, "probe", probe.name), flag(probe.attached));
  }
  constexpr std::string_view kLost = "Events dropped because a ring buffer was full.";
  set.add("lost_events_total", kLost, with({}, "ring", "lifecycle"), health.lost_lifecycle_events);
  set.add("lost_events_total", kLost, with({}, "ring", "kill"), health.lost_kill_events);
  set.add("map_failures_total", "BPF map entries that could not be made.", {}, health.map_failures);
  set.add("watched_processes", "Live watched processes.", {},
          static_cast<double>(state.processes.size()));
  set.add("processes_over_cap", "Processes left unwatched by --max-processes.", {},
          health.processes_over_cap);
  set.add("samples_total", "Samples taken.", {}, stats.samples);
  set.add("sample_failures_total", "Samples that could not be taken.", {}, stats.failed_samples);
  set.add("sample_duration_seconds_total", "Time spent sampling and analysing.", {},
          stats.sample_seconds);
  set.add("last_sample_timestamp_seconds", "When the figures were read.", {},
          to_seconds(state.unix_ns));
  set.add("write_failures_total", "Failed writes of reports, state or the recording.", {},
          stats.failed_writes);
  set.add("agent_cpu_seconds_total", "CPU time of the agent, without that of its probes.", {},
          stats.cpu_seconds);
  set.add("agent_resident_bytes", "Resident memory of the agent.", {}, stats.resident_bytes);
  set.add("bpf_map_bytes", "Kernel memory of the probes' maps.", {}, stats.map_bytes);
  set.add("probe_cpu_seconds_total", "Estimated time that the probes have cost other processes.",
          {}, stats.probes.cpu_seconds);
  set.add("cow_counted_seconds_total", "Time for which the COW hooks have been attached.", {},
          stats.probes.cow_seconds);
  set.add("cow_sampled", "1 while COW is sampled, to spare a process that faults very fast.", {},
          flag(stats.probes.cow_sampled));
  set.add("reload_failures_total", "Failed readings of the certificate, key, token or webhook.", {},
          stats.failed_reloads);
  if (stats.certificate_expiry) {
    set.add("tls_certificate_expiry_timestamp_seconds", "When the certificate in use expires.", {},
            *stats.certificate_expiry);
  }
  if (const auto& webhook = stats.webhook) {
    constexpr std::string_view kPosts = "Posts to the webhook, by what became of them.";
    set.add("webhook_posts_total", kPosts, with({}, "outcome", "sent"), webhook->posts_sent);
    set.add("webhook_posts_total", kPosts, with({}, "outcome", "failed"), webhook->posts_failed);
    set.add("webhook_notices_dropped_total", "Notices left out of a post by its owner's limit.", {},
            webhook->notices_dropped);
  }
  if (!stats.cluster) return;
  set.add("kubernetes_connected", "1 while the watch on this node's pods is open.", {},
          flag(stats.cluster->connected));
  constexpr std::string_view kEvents = "Kubernetes Events, by what became of them.";
  set.add("kubernetes_events_total", kEvents, with({}, "outcome", "sent"),
          stats.cluster->events_sent);
  set.add("kubernetes_events_total", kEvents, with({}, "outcome", "failed"),
          stats.cluster->events_failed);
  set.add("kubernetes_events_total", kEvents, with({}, "outcome", "suppressed"),
          stats.cluster->events_suppressed);
}

std::map<Workload, double> soonest_kills(const NodeState& state) {
  std::map<Workload, double> soonest;
  for (const DomainState& domain : state.domains) {
    const auto& kill = domain.forecast.kill;
    if (!kill) continue;
    for (const Workload& workload : domain.at_risk) {
      double& seconds = soonest.try_emplace(workload, kill->seconds).first->second;
      seconds = std::min(seconds, kill->seconds);
    }
  }
  return soonest;
}

bool has_series(const ProcessState& process, ProcessSeries which) {
  const Role role = process.identity.role;
  return which == ProcessSeries::all ||
         (which == ProcessSeries::trainers && (role == Role::trainer || role == Role::launcher));
}

// Series that are in or out as a whole.
struct Group {
  Share share;
  std::function<void()> add;
};

Share share_of_domain(const DomainState& domain, const NodeState& state) {
  if (!domain.owner || domain.workloads.empty()) return {.owner = "the node"};
  const auto found = state.workloads.find(domain.workloads.front());
  return share_of(domain.workloads.front(),
                  found != state.workloads.end() ? found->second.uid : std::nullopt);
}

// What is in trouble or has been killed comes first, since alerts need it.
void add_jobs(SeriesSet& set, const NodeState& state, size_t max_series) {
  const auto soonest = soonest_kills(state);
  std::set<Workload> alarmed;
  std::vector<Group> troubled;
  std::vector<Group> calm;
  for (const DomainState& domain : state.domains) {
    if (domain.forecast.alarm) alarmed.insert(domain.at_risk.begin(), domain.at_risk.end());
  }
  for (const auto& entry : state.workloads) {
    const auto add = [&] {
      const Workload& workload = entry.first;
      add_workload(set, workload, entry.second);
      set.add("workload_alarm", "1 while a domain that puts the workload at risk has an alarm.",
              labels_of(workload), flag(alarmed.contains(workload)));
      if (const auto kill = soonest.find(workload); kill != soonest.end()) {
        set.add("workload_seconds_to_kill",
                "The soonest forecast of a domain that puts the workload at risk.",
                labels_of(workload), kill->second);
      }
    };
    const bool in_trouble = soonest.contains(entry.first) || alarmed.contains(entry.first) ||
                            entry.second.oom_kills > 0;
    (in_trouble ? troubled : calm).push_back({share_of(entry.first, entry.second.uid), add});
  }
  for (const DomainState& domain : state.domains) {
    (domain.is_in_trouble() ? troubled : calm).push_back({share_of_domain(domain, state), [&] {
                                                            add_domain(set, domain);
                                                          }});
  }
  for (const auto* groups : {&troubled, &calm}) {
    for (const size_t index : fair_order(*groups, &Group::share)) {
      (*groups)[index].add();
      set.commit(max_series);
    }
  }
}

// Under the cap, owners take turns, and recognised jobs come first.
std::vector<const ProcessState*> exported_processes(const NodeState& state, ProcessSeries which,
                                                    size_t room) {
  // Labels belong to the live process that has them, else to the last one that did.
  std::set<Identity> taken;
  std::vector<const ProcessState*> found;
  size_t series = 0;
  const auto add_once = [&](const ProcessState& process) {
    if (!has_series(process, which) ||
        (!state.ended.empty() && !taken.insert(process.identity).second))
      return;
    found.push_back(&process);
    series += ProcessSeriesText::count(process);
  };
  std::ranges::for_each(state.processes, add_once);
  std::for_each(state.ended.rbegin(), state.ended.rend(), add_once);
  if (series <= room) return found;
  std::vector<const ProcessState*> ordered;
  for (const size_t index : fair_order(found, [](auto* process) { return share_of(*process); }))
    ordered.push_back(found[index]);
  std::ranges::stable_sort(ordered, {}, [](auto* one) { return one->sample.facts.by_placement; });
  return ordered;
}

}  // namespace

std::string metrics_text(const NodeState& state, const AgentStats& stats,
                         const MetricsOptions& options) {
  const size_t max_series = options.max_series;
  SeriesSet set;
  add_jobs(set, state, max_series);
  ProcessSeriesText processes;
  for (const auto* process :
       exported_processes(state, options.processes, max_series - set.kept())) {
    if (set.admit(ProcessSeriesText::count(*process), max_series))
      processes.add(*process, labels_of(process->identity));
  }

  set.add("series", "Series of workloads, domains and processes in this scrape.", {},
          static_cast<double>(set.kept()));
  set.add("series_limit", "The cap on those series, --max-series.", {},
          static_cast<double>(max_series));
  set.add("series_dropped", "Series left out of this scrape by the cap.", {},
          static_cast<double>(set.dropped()));
  add_agent(set, state, stats);
  std::string text = set.serialize();
  processes.append_to(text);
  return text;
}

}  // namespace oomcast
