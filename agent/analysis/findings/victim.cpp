#include "agent/analysis/findings/victim.h"

#include <algorithm>
#include <map>
#include <set>

#include "agent/base/text.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

// COW is absent from this on purpose: a copied page was in the RSS already.
double badness_to_come(const Member& member, int64_t idle_cache, const Forecast& forecast,
                       double since) {
  if (!forecast.kill) return 0;
  const ProcessSample& sample = member.state->sample;
  // The domain's page cache is evicted before anything is killed, and leaves the RSS with it.
  const int64_t file = sample.memory.file;
  double change =
      -static_cast<double>(member.track->is_reading_files() ? file : std::min(file, idle_cache));
  if (forecast.shape == Shape::spikes || forecast.shape == Shape::sawtooth) {
    return change + static_cast<double>(sample.memory.max_rss - sample.memory.rss());
  }
  // A process's start-up will not happen again: leave out the first half of its life, and all of it
  // for a latecomer.
  const double now = member.track->now().t;
  const double born = to_seconds(sample.key.start_ns);
  const double from = std::max(since, (born + now) / 2);
  if (from < now && born < since + (now - since) / 4) {
    const ProcessPoint growth = member.track->growth_since(from, sample);
    change +=
        (growth.own + growth.shmem + growth.page_tables) / (now - from) * forecast.kill->seconds;
  }
  return change;
}

// Ray kills the newest task first. From outside, that is the newest worker that is not idle. From
// 2.56 it begins with the largest idle worker that has run a task, which only its size can show.
std::optional<ProcessRef> first_ray_worker(const DomainSample& domain,
                                           const DomainProcesses& occupants) {
  constexpr int64_t kLargestUnusedWorker = int64_t{128} << 20;
  const ProcessState* newest_busy = nullptr;
  const ProcessState* largest_idle = nullptr;
  int64_t largest = kLargestUnusedWorker;
  for (const Member& member : occupants.members) {
    const ProcessSample& worker = member.state->sample;
    if (worker.facts.command != Command::task_runner || worker.facts.forked) continue;
    if (!worker.facts.comm.starts_with("ray::IDLE")) {
      newest_busy = member.state;
    } else if (domain.kills_idle_first && worker.memory.anon > largest) {
      largest_idle = member.state;
      largest = worker.memory.anon;
    }
  }
  const ProcessState* first = largest_idle != nullptr ? largest_idle : newest_busy;
  return first != nullptr ? std::optional(ref_of(*first)) : std::nullopt;
}

// The kubelet gives each container an oom_score_adj that tells its request.
double request_of(const ProcessSample& process, const DomainSample& domain) {
  constexpr int32_t kGuaranteed = -997;
  if (process.oom_score_adj <= kGuaranteed) return static_cast<double>(domain.limit);
  return static_cast<double>(domain.limit) * (1000 - process.oom_score_adj) / 1000;
}

// The kubelet evicts pods that use more than they request first, then those of lower priority, then
// those that exceed their request most. Returns the largest process of that pod.
std::optional<ProcessRef> first_evicted(const DomainSample& domain, const Forecast& forecast,
                                        const DomainProcesses& occupants, double since) {
  struct Pod {
    double excess = 0;
    std::set<std::string_view> containers;
    const ProcessState* largest = nullptr;
  };
  std::map<std::string_view, Pod> pods;
  for (const auto* group : {&occupants.members, &occupants.neighbours}) {
    for (const Member& member : *group) {
      const ProcessSample& process = member.state->sample;
      const std::string_view cgroup = process.cgroup;
      if (!has_substring(cgroup, "kubepods")) continue;
      Pod& pod = pods[cgroup.substr(0, cgroup.rfind('/'))];
      const ProcessPoint& now = member.track->now();
      pod.excess += now.own + now.cow + now.shmem +
                    std::max(badness_to_come(member, 0, forecast, since), 0.0);
      if (pod.containers.insert(cgroup).second) pod.excess -= request_of(process, domain);
      if (pod.largest == nullptr || process.memory.rss() > pod.largest->sample.memory.rss())
        pod.largest = member.state;
    }
  }
  const auto first = std::ranges::max_element(pods, {}, [](const auto& entry) {
    const Pod& pod = entry.second;
    return std::tuple(pod.excess > 0, -int64_t{pod.largest->sample.pod_priority}, pod.excess);
  });
  return first != pods.end() ? std::optional(ref_of(*first->second.largest)) : std::nullopt;
}

}  // namespace

std::optional<ProcessRef> likely_victim(const DomainSample& domain, const Forecast& forecast,
                                        const DomainProcesses& occupants, double since) {
  if (!domain.is().memory) return std::nullopt;
  if (domain.killer == Killer::ray) return first_ray_worker(domain, occupants);
  if (domain.killer == Killer::kubelet) return first_evicted(domain, forecast, occupants, since);
  // Libraries are often cached at another cgroup's expense. What is surely this domain's is what
  // its processes are reading in.
  int64_t idle_cache = domain.page_cache;
  for (const Member& member : occupants.members) {
    if (member.track->is_reading_files())
      idle_cache -= std::min(idle_cache, member.state->sample.memory.file);
  }
  const Member* worst = nullptr;
  double highest = 0;
  for (const auto* group : {&occupants.members, &occupants.neighbours}) {
    for (const Member& member : *group) {
      const auto points = badness(member.state->sample, domain);
      if (!points) continue;
      const double score =
          static_cast<double>(*points) + badness_to_come(member, idle_cache, forecast, since);
      if (worst == nullptr || score > highest) {
        worst = &member;
        highest = score;
      }
    }
  }
  return worst != nullptr ? std::optional(ref_of(*worst->state)) : std::nullopt;
}

}  // namespace oomcast
