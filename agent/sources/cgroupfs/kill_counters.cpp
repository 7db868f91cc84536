#include "agent/sources/cgroupfs/kill_counters.h"

#include <algorithm>
#include <utility>

#include "agent/sources/cgroupfs/cgroupfs.h"
#include "agent/sources/procfs/counters.h"

namespace oomcast {
namespace {

// A victim has this long to go, however short the interval, before it counts as never seen.
constexpr int kSamplesToName = 3;
constexpr int64_t kTimeToNameNs = 500'000'000;
constexpr int64_t kMostUnknownVictims = 64;

}  // namespace

// On v2, a cgroup without the memory controller counts with the nearest one above that has it.
std::string KillCounters::counting_level(std::string cgroup) const {
  std::error_code ignored;
  while (mount_.v2 && !cgroup.empty() &&
         !exists(mount_.folder_of(cgroup).value_or("") / "memory.events", ignored)) {
    cgroup = parent_cgroup(cgroup);
  }
  return cgroup.empty() ? "/" : cgroup;
}

// Each kill must count at one level only, so v2's totals with descendants are a last resort.
bool KillCounters::read(const std::string& level, Counter& counter) const {
  const auto folder = mount_.folder_of(level);
  if (!folder) return false;
  auto counts =
      Counters::read(*folder / (mount_.v2 ? "memory.events.local" : "memory.oom_control"));
  if (!counts && mount_.v2) counts = Counters::read(*folder / "memory.events");
  if (!counts) return false;
  counter.kills = (*counts)["oom_kill"];
  counter.group_kills = (*counts)["oom_group_kill"];
  return true;
}

// The kernel kills the process with the highest badness, and the others then leave in its wake.
void KillCounters::name_victims(const std::string& level, Counter& counter, bool last_chance,
                                std::vector<KillEvent>& kills) {
  const DomainSample domain = counter.domains.empty()
                                  ? DomainSample{.kind = DomainKind::host}
                                  : std::ranges::min(counter.domains, {}, &DomainSample::headroom);
  std::ranges::stable_sort(counter.left, std::greater(),
                           [&](auto& p) { return badness(p, domain); });
  if (last_chance) {  // these lived and died between two samples
    for (int64_t i = 0; i < std::min(counter.unnamed, kMostUnknownVictims); ++i) {
      counter.left.push_back(
          {.key = {0, counter.seen_ns + i}, .facts = {.comm = "unseen process"}, .cgroup = level});
    }
  }
  for (ProcessSample& victim : counter.left) {
    if (counter.unnamed == 0) return;
    --counter.unnamed;
    victim.end_ns.reset();
    kills.push_back({.time_ns = counter.seen_ns,
                     .victim = victim,
                     .domain = domain.kind,
                     .cgroup = domain.cgroup,
                     .limit = domain.limit,
                     .group = counter.group,
                     .victim_inferred = true});
  }
  if (last_chance) counter.unnamed = 0;
}

// A container's cgroup is removed right after its kill, counter and all. If it was nearly full, it
// is given a kill that the host has counted and no other cgroup explains.
void KillCounters::count(int64_t now_ns, int64_t host_kills) {
  constexpr int64_t kNearlyFull = 4;  // one over the share that was left
  int64_t unexplained = host_kills - std::exchange(host_kills_, host_kills);
  const auto add = [&](Counter& counter, int64_t kills, bool group) {
    if (counter.unnamed == 0) counter.seen_ns = now_ns;
    counter.group = group || (counter.group && counter.unnamed > 0);
    counter.unnamed += kills;
    counter.waited = 0;
    unexplained -= kills;
  };
  std::vector<Counter*> vanished;
  for (auto& [level, counter] : counters_) {
    const int64_t before = counter.kills;
    const int64_t groups_before = counter.group_kills;
    if (!read(level, counter)) {
      vanished.push_back(&counter);
    } else if (counter.kills > before) {
      add(counter, counter.kills - before, counter.group_kills > groups_before);
    }
  }
  const auto is_full = [](const DomainSample& domain) {
    return domain.headroom() < domain.capacity() / kNearlyFull;
  };
  for (Counter* counter : vanished) {
    if (unexplained > 0 && counter->unnamed == 0 && !counter->left.empty() &&
        std::ranges::any_of(counter->domains, is_full))
      add(*counter, 1, false);
  }
}

void KillCounters::note_gone(const std::vector<TaskReading>& gone) {
  for (const TaskReading& task : gone) {
    const auto counter =
        counters_.find(counters_.contains(task.sample.cgroup) ? task.sample.cgroup
                                                              : counting_level(task.sample.cgroup));
    if (counter != counters_.end()) counter->second.left.push_back(task.sample);
  }
}

std::vector<KillEvent> KillCounters::update(const std::set<std::string>& cgroups,
                                            const std::vector<TaskReading>& gone,
                                            const Snapshot& snapshot, int64_t host_kills) {
  std::set<std::string> wanted;
  for (const std::string& cgroup : cgroups) wanted.insert(counting_level(cgroup));
  for (const std::string& level : wanted) {
    Counter first;
    if (!counters_.contains(level) && read(level, first)) counters_.emplace(level, first);
  }
  note_gone(gone);
  count(snapshot.time_ns, host_kills);
  std::vector<KillEvent> kills;
  for (auto& [level, counter] : counters_) {
    if (counter.unnamed > 0) {
      const bool last_chance =
          ++counter.waited >= kSamplesToName && snapshot.time_ns - counter.seen_ns >= kTimeToNameNs;
      name_victims(level, counter, last_chance, kills);
    }
    counter.left.clear();
    if (counter.unnamed > 0) continue;
    counter.waited = 0;
    counter.domains.clear();
    const ProcessSample inside{.cgroup = level};
    std::ranges::copy_if(snapshot.domains, std::back_inserter(counter.domains), [&](auto& domain) {
      return domain.kind != DomainKind::shm && contains(domain, inside);
    });
  }
  std::erase_if(counters_, [&](auto& entry) {
    return !wanted.contains(entry.first) && entry.second.unnamed == 0;
  });
  return kills;
}

std::vector<KillEvent> KillCounters::name_among(const std::vector<TaskReading>& gone) {
  note_gone(gone);
  std::vector<KillEvent> kills;
  for (auto& [level, counter] : counters_) {
    if (counter.unnamed == 0) continue;
    name_victims(level, counter, false, kills);
    counter.left.clear();
  }
  return kills;
}

bool KillCounters::is_waiting() const {
  return std::ranges::any_of(counters_, [](auto& entry) { return entry.second.unnamed > 0; });
}

}  // namespace oomcast
