#include "agent/analysis/track/measure.h"

#include <algorithm>

#include "agent/base/units.h"

namespace oomcast {
namespace {

// A DataLoader worker, or in a job of another kind a forked child.
bool is_worker(const Member& member) {
  const Role role = member.state->identity.role;
  return role == Role::worker ||
         (role == Role::other && !member.is_main && member.state->sample.facts.forked);
}

// Members come oldest first.
void add_workers(DomainPoint& point, const DomainProcesses& processes) {
  bool loading = false;
  for (const Member& member : processes.members) {
    // A parent's copies of what it shares with its workers end with them, too.
    if (member.is_main) point.mean.workers += member.track->now().cow;
    if (!is_worker(member)) continue;
    const ProcessSample& sample = member.state->sample;
    const ProcessPoint& now = member.track->now();
    const double started = to_seconds(sample.key.start_ns);
    if (point.generation == 0) point.generation = started;
    const bool of_oldest = started - point.generation <= point.t - started;
    // A spawned worker is still loading until it has its signal handlers.
    loading = loading || (of_oldest && member.state->identity.role == Role::worker &&
                          !sample.facts.worker_handlers);
    point.mean.workers += now.own + now.cow + now.page_tables;
    if (of_oldest) point.mean.copies += now.cow;
  }
  if (loading) point.generation = 0;
}

// A page also stops being shared when one side of a fork gives it back, and no probe counts that.
// So a cgroup's anonymous memory beyond the figures of all its processes belongs to the forks, up
// to what they seem to share still. A fork whose copies are unknown leaves that memory unexplained.
void add_unshared(const DomainSample& sample, const DomainProcesses& processes, Parts& parts) {
  if (!sample.unwatched) return;
  double shared = 0;
  bool estimated = false;
  for (const Member& member : processes.members) {
    const ProcessSample& process = member.state->sample;
    if (member.is_main || !process.facts.forked) continue;
    if (process.counted_from_start && process.cow_copied) {
      shared += member.track->still_shared();
      estimated = estimated || (process.cow_estimated && !process.cow_error);
    } else if (member.track->still_shared() > 16 * kMiB) {
      return;
    }
  }
  const auto of_watched = static_cast<double>(sample.anon + sample.swap - *sample.unwatched);
  const double rest = std::clamp(of_watched - parts.cow - parts.workers - parts.main, 0.0, shared);
  // An estimate of the copies without probes lags, so it takes its share.
  const double copied = estimated ? rest * parts.cow / std::max(parts.cow + parts.workers, 1.0) : 0;
  parts.cow += copied;
  parts.workers += rest - copied;
}

// Where each process counts in full, a fork adds all that it inherits, and a copied page nothing.
DomainPoint with_summed_rss(DomainPoint point, const DomainProcesses& processes) {
  Parts& parts = point.parts;
  for (const Member& member : processes.members) {
    const auto anon = static_cast<double>(member.state->sample.memory.anon);
    (member.is_main ? parts.main : parts.workers) += anon;
    point.children += member.is_main ? 0 : 1;
    if (!is_worker(member)) continue;
    point.mean.workers += anon;
    if (point.generation == 0) point.generation = to_seconds(member.state->sample.key.start_ns);
  }
  parts.other = point.used - parts.workers - parts.main - parts.shmem;
  return point;
}

}  // namespace

double highest_use(const DomainSample& before, const DomainSample& now,
                   const DomainProcesses& processes) {
  const auto used = static_cast<double>(now.used());
  if (!now.is().memory || now.sums_rss) return used;
  const bool marked = before.highest_charge > 0 && now.highest_charge > before.highest_charge;
  double likely = used;
  // A process is read a moment before its cgroup, and what it frees in between shows in neither. So
  // the processes' marks are also set on top of the sample before.
  double on_now = std::max(used, static_cast<double>(before.used()));
  auto on_before = static_cast<double>(before.used());
  const auto count = [&](const HiddenPeak& peak, int64_t base) {
    on_now += peak.bytes;
    on_before += peak.rise;
    if (peak.unexplained <= (marked ? 0 : 2 * processes.huge_page_bytes))
      likely = std::max(likely, static_cast<double>(base) + peak.bytes);
  };
  for (const Member& member : processes.members) count(member.track->hidden_peak(), now.used());
  for (const EndedMember& ended : processes.ended) count(ended.last_peak, before.used());
  if (now.highest_charge == 0) return likely;

  // The cgroup's mark includes page cache, and as much again may have come and gone, as when a
  // checkpoint replaces another. Pages that only one sample shows unmapped may have been in use at
  // the peak. Both count only as far as the processes' own marks allow.
  const auto mark = static_cast<double>(now.highest_charge + now.swap);
  const auto cache = static_cast<double>(std::max(before.page_cache, now.page_cache));
  const auto least_cache = static_cast<double>(
      std::max(before.page_cache - before.unmapped, now.page_cache - now.unmapped) +
      std::min(before.unmapped, now.unmapped));
  const double possible = std::max(on_now, on_before);
  if (marked) likely = std::max(likely, std::clamp(possible, mark - 2 * cache, mark - least_cache));
  return std::max(used, std::min(likely, mark));
}

DomainSample use_of_tree(std::span<const ProcessSample* const> processes) {
  DomainSample tree;
  for (const ProcessSample* process : processes) {
    const ProcessMemory& memory = process->memory;
    const int64_t anon = memory.anon + memory.swap;
    const int64_t inherited = process->facts.forked ? process->inherited.value_or(0) : 0;
    tree.anon += anon - std::clamp<int64_t>(inherited - process->cow_copied.value_or(0), 0, anon);
    tree.shmem = std::max(tree.shmem, memory.shmem);
    tree.kernel += memory.page_tables;
  }
  return tree;
}

DomainSample use_of_tree(const Snapshot& snapshot) {
  std::vector<const ProcessSample*> live;
  for (const ProcessSample& process : snapshot.processes) {
    if (!process.end_ns) live.push_back(&process);
  }
  return use_of_tree(live);
}

DomainPoint measure(double t, const DomainSample& before, const DomainSample& sample,
                    const DomainProcesses& processes, double loaded) {
  DomainPoint point{.t = t, .used = static_cast<double>(sample.used())};
  point.low = point.used;
  point.high = highest_use(before, sample, processes);
  point.high_t = t;
  point.capacity = static_cast<double>(sample.capacity());
  point.refaulted = static_cast<double>(sample.refaulted);
  point.mean = {.t = t, .used = point.used, .loaded = loaded};
  Parts& parts = point.parts;
  parts.shmem = static_cast<double>(sample.shmem);
  if (const auto& survey = sample.survey) {
    point.shmem_kinds = {static_cast<float>(survey->total), static_cast<float>(survey->tensors),
                         static_cast<float>(survey->pinned), static_cast<float>(survey->files)};
  }
  if (!sample.is().memory) return point;

  parts.kernel = static_cast<double>(sample.kernel);
  if (sample.sums_rss) return with_summed_rss(point, processes);
  for (const Member& member : processes.members) {
    const ProcessPoint& now = member.track->now();
    parts.cow += now.cow;
    (member.is_main ? parts.main : parts.workers) += now.own;
    point.children += member.is_main ? 0 : 1;
  }
  for (const Member& neighbour : processes.neighbours) {
    const ProcessMemory& memory = neighbour.state->sample.memory;
    parts.neighbours += static_cast<double>(memory.anon + memory.swap);
  }
  add_unshared(sample, processes, parts);
  parts.other = point.used - parts.cow - parts.workers - parts.main - parts.shmem - parts.kernel -
                parts.neighbours;
  add_workers(point, processes);
  return point;
}

}  // namespace oomcast
