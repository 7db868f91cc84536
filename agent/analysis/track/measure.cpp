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

DomainPoint measure(double t, const DomainSample& sample, const DomainProcesses& processes,
                    double loaded) {
  DomainPoint point{.t = t, .used = static_cast<double>(sample.used())};
  point.low = point.high = point.used;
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
  if (sample.kind == DomainKind::shm) return point;

  parts.kernel = static_cast<double>(sample.kernel);
  if (sample.sums_rss) return with_summed_rss(point, processes);
  for (const Member& member : processes.members) {
    const ProcessPoint& now = member.track->now();
    parts.cow += now.cow;
    (member.is_main ? parts.main : parts.workers) += now.own;
    point.children += member.is_main ? 0 : 1;
    point.high = std::max(point.high, point.used + member.track->unseen_peak());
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
