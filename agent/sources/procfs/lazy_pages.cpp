#include "agent/sources/procfs/lazy_pages.h"

#include <algorithm>
#include <utility>

#include "agent/base/file.h"
#include "agent/sources/procfs/task_files.h"

namespace oomcast {
namespace {

// A process is read if its domain lists this much, and this part of the process's own memory.
constexpr int64_t kLeastListed = int64_t{2} << 20;
constexpr int64_t kLeastListedPart = 32;
// A reading of a larger process would block its mmap calls for over a quarter of a second.
constexpr int64_t kLargestRead = int64_t{16} << 30;
// One that had no free pages waits this long, or until its domain lists twice as many.
constexpr double kSecondsAfterNone = 30;

bool has_page_lists(const DomainSample& domain) {
  return domain.kind == DomainKind::cgroup || domain.kind == DomainKind::host;
}

// What two changes have in common: the smaller, or 0 if they go different ways.
int64_t common_change(int64_t one, int64_t other) {
  return std::clamp(one, std::min<int64_t>(other, 0), std::max<int64_t>(other, 0));
}

}  // namespace

// In the nearest domain. The cgroups come before the host, and each before those below it.
int64_t LazyPages::listed_around(const ProcessSample& process, const Snapshot& snapshot) const {
  uint64_t id = 0;
  for (const DomainSample& domain : snapshot.domains) {
    if (domain.kind == DomainKind::cgroup && contains(domain, process)) id = domain.id;
  }
  const auto found = once_freed_.find(id);
  return found == once_freed_.end() ? 0 : found->second;
}

// Returns the processes that may have free pages. Between readings, memory that both a process and
// its domain's list have gained or lost is taken to be free pages.
std::vector<ProcessSample*> LazyPages::carry_forward(Snapshot& snapshot) {
  auto before = std::exchange(known_, {});
  std::vector<ProcessSample*> found;
  for (auto* processes : {&snapshot.processes, &snapshot.neighbours}) {
    for (ProcessSample& process : *processes) {
      const int64_t anon = process.memory.anon;
      const int64_t listed = listed_around(process, snapshot);
      const bool may_have = process.end_ns
                                ? before.contains(process.key)
                                : anon >= kLeastListed && process.memory.rss() <= kLargestRead &&
                                      listed >= std::max(kLeastListed, anon / kLeastListedPart);
      if (!may_have) continue;
      Known& known = known_[process.key] = before[process.key];
      const int64_t gained = anon - std::exchange(known.anon, anon);
      const int64_t added = listed - std::exchange(known.listed, listed);
      // The pages of a process that has ended have left the list.
      if (known.free > 0) known.free += process.end_ns ? gained : common_change(gained, added);
      known.free = std::clamp<int64_t>(known.free, 0, anon);
      known.shared = std::min(known.shared, known.free);
      found.push_back(&process);
    }
  }
  return found;
}

void LazyPages::read(const ProcessSample& process, double now) {
  Known& known = known_.at(process.key);
  const bool is_due = known.free > 0 || known.listed > 2 * known.listed_at_reading ||
                      now - known.read_at > kSecondsAfterNone;
  if (process.end_ns || !is_due || !budget_.allows(now)) return;
  const auto pages = budget_.spend_on(now, [&] {
    return parse_anon_pages(read_or_empty(procfs_.of(process.key.pid) / "smaps_rollup"));
  });
  known.read_at = now;
  known.listed_at_reading = known.listed;
  if (!pages) return;
  // The sample is a moment older than this reading, and what is in use changes least.
  known.free = std::clamp<int64_t>(known.anon - (pages->all - pages->free), 0, pages->free);
  known.shared = process.facts.forked ? std::max<int64_t>(known.free - pages->own_free, 0) : 0;
}

void LazyPages::move_in(DomainSample& domain, const std::vector<ProcessSample*>& processes,
                        const Snapshot& snapshot) const {
  const auto listed = once_freed_.find(domain.id);
  if (!has_page_lists(domain) || listed == once_freed_.end()) return;
  int64_t free = 0;
  for (const ProcessSample* process : processes) {
    if (process->end_ns || !contains(domain, *process)) continue;
    const Known& known = known_.at(process->key);
    free += known.free - known.shared;
  }
  free = std::min({free, listed->second, domain.anon});
  domain.anon -= free;
  domain.page_cache = std::max<int64_t>(domain.page_cache - (listed->second - free), 0);
  domain.active_cache = std::min(domain.active_cache, domain.page_cache);
  for (const ProcessSample& neighbour : snapshot.neighbours) {
    const auto known = known_.find(neighbour.key);
    if (domain.unwatched && known != known_.end() && contains(domain, neighbour))
      domain.unwatched = std::max<int64_t>(*domain.unwatched - known->second.free, 0);
  }
}

void LazyPages::update(Snapshot& snapshot) {
  std::vector<ProcessSample*> processes = carry_forward(snapshot);
  std::ranges::stable_sort(processes, {}, [&](auto* one) { return known_.at(one->key).read_at; });
  for (ProcessSample* process : processes) {
    read(*process, to_seconds(snapshot.time_ns));
    const Known& known = known_.at(process->key);
    process->memory.anon -= known.free;
    process->memory.file += known.free;
    if (auto& inherited = process->inherited) *inherited -= std::min(*inherited, known.shared);
  }
  for (DomainSample& domain : snapshot.domains) move_in(domain, processes, snapshot);
  once_freed_.clear();
}

}  // namespace oomcast
