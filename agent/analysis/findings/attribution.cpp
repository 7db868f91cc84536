#include "agent/analysis/findings/attribution.h"

#include <algorithm>

#include "agent/base/units.h"

namespace oomcast {
namespace {

// Shares of the leader's growth. With more than the first, a cause that has been given stays. With
// less than the second, it is dropped without a wait.
constexpr double kClose = 0.8;
constexpr double kGone = 0.1;

// Between the first and the last survey in the window. If they hardly differ, the growth came
// before the first, and what the last one found stands for it.
ShmemKinds shmem_growth(DomainPoints window, double grown) {
  const auto is_surveyed = [](const DomainPoint& point) { return point.shmem_kinds.total > 0; };
  const auto first = std::ranges::find_if(window, is_surveyed);
  ShmemKinds kinds = window.back().shmem_kinds;
  if (first == window.end() || kinds.total - first->shmem_kinds.total <= grown / 4) return kinds;
  for (const auto kind :
       {&ShmemKinds::total, &ShmemKinds::tensors, &ShmemKinds::pinned, &ShmemKinds::files})
    kinds.*kind -= first->shmem_kinds.*kind;
  return kinds;
}

bool has_buffers(const DomainProcesses& occupants) {
  return std::ranges::any_of(occupants.members,
                             [](auto& member) { return member.state->sample.buffers.has_value(); });
}

}  // namespace

Attribution::Attribution(const Scene& scene, DomainPoints window, const Parts& growth)
    : scene_(scene), window_(window), growth_(growth), shmem_(shmem_growth(window, growth.shmem)) {
  double wrapped = 0;
  for (const Member& member : scene.occupants.members) {
    if (member.is_main || member.duty == Duty::worker) continue;
    (member.duty == Duty::helper ? helpers_ : wrapped) +=
        member.track->growth_since(window.front().t, member.state->sample).own;
  }
  const double of_children = std::max(growth.workers, 0.0);
  helpers_ = std::clamp(helpers_, 0.0, of_children);
  wrapped = std::clamp(wrapped, 0.0, of_children - helpers_);
  workers_ = growth.workers - helpers_ - wrapped;
  main_ = growth.main + wrapped;

  largest_ = largest_of({Pool::workers, Pool::helpers, Pool::main, Pool::shmem, Pool::kernel,
                         Pool::neighbours, Pool::other});
  if (scene.projection.buffer_filling && has_buffers(scene.occupants)) {
    leader_ = Cause::buffer_filling;
  } else if (bytes_in(largest_) > 0) {
    leader_ = cause_in(largest_);
  }
}

double Attribution::bytes_in(Pool pool) const {
  // The workers' new and copied memory count as one pool, named after the larger of the two.
  const std::array bytes{workers_ + growth_.cow, helpers_,           main_,        growth_.shmem,
                         growth_.kernel,         growth_.neighbours, growth_.other};
  return bytes.at(static_cast<size_t>(pool));
}

Attribution::Pool Attribution::largest_of(std::initializer_list<Pool> pools) const {
  return std::max(pools, [&](Pool a, Pool b) { return bytes_in(a) < bytes_in(b); });
}

Cause Attribution::cause_in(Pool pool) const {
  if ((pool == Pool::workers || pool == Pool::helpers) && process_count_grows()) {
    const WorkerTotals workers(scene_.occupants);
    return pool == Pool::workers && workers.one_startup ? Cause::worker_growth
                                                        : Cause::process_count;
  }
  if (pool == Pool::workers && growth_.cow > workers_) return Cause::cow;
  if (threads_pile_up(pool)) return Cause::thread_count;
  if (pool == Pool::shmem && shmem_.files > shmem_.total / 2) return Cause::tmpfs_files;
  if (pool == Pool::shmem && shmem_.pinned > shmem_.total / 2) return Cause::pinned_memory;
  constexpr std::array kCauses{Cause::worker_growth, Cause::helper_growth, Cause::main_growth,
                               Cause::shared_memory, Cause::kernel_memory, Cause::neighbour,
                               Cause::unknown};
  return kCauses.at(static_cast<size_t>(pool));
}

// Growth that comes from there being ever more processes, not from any of them getting larger.
bool Attribution::process_count_grows() const {
  int increases = 0;
  int32_t most = window_.front().children;
  for (const DomainPoint& point : window_) {
    increases += point.children > most ? 1 : 0;
    most = std::max(most, point.children);
  }
  double in_new_processes = 0;
  for (const Member& member : scene_.occupants.members) {
    if (member.is_main || to_seconds(member.state->sample.key.start_ns) <= window_.front().t)
      continue;
    in_new_processes += member.track->now().own + member.track->now().cow;
  }
  const double before = window_.front().parts.workers + window_.front().parts.cow;
  const double grown = growth_.workers + growth_.cow;
  const double added = window_.back().children - window_.front().children;
  // New processes that only replaced others do not account for growth.
  const double per_child = (before + grown) / std::max(window_.back().children, 1);
  return increases >= 2 && in_new_processes > 0.6 * grown && added * per_child > 0.5 * grown;
}

std::optional<CountChange> Attribution::piled_up_threads(const Member& member) const {
  constexpr int32_t kFewest = 6;
  constexpr double kMostForEach = 256 * kMiB;
  if (member.state->sample.threads < kFewest) return std::nullopt;
  const ProcessTrack& track = *member.track;
  const CountChange lately = track.change_of(&ProcessPoint::threads, window_.front().t);
  if (lately.rise() <= 0) return std::nullopt;
  if (track.growth_since(window_.front().t, member.state->sample).own >
      kMostForEach * lately.rise())
    return std::nullopt;
  // A change of rate shortens the window, in which few threads may have started so far.
  for (const CountChange& change :
       {lately, track.change_of(&ProcessPoint::threads, scene_.projection.started)}) {
    if (change.steady && change.rise() >= kFewest) return change;
  }
  return std::nullopt;
}

// Whether most of a pool's growth is in processes with ever more threads. Each thread also has a
// stack in the kernel, and page tables for its own stack.
bool Attribution::threads_pile_up(Pool pool) const {
  constexpr double kKernelMemoryForEach = 32 << 10;
  if (pool > Pool::main && pool != Pool::kernel) return false;
  const Duty duty = pool == Pool::workers   ? Duty::worker
                    : pool == Pool::helpers ? Duty::helper
                                            : Duty::main;
  double bytes = 0;
  for (const Member& member : scene_.occupants.members) {
    const auto threads = piled_up_threads(member);
    if (threads && pool == Pool::kernel) {
      bytes += kKernelMemoryForEach * threads->rise();
    } else if (threads && member.duty == duty) {
      bytes += member.track->growth_since(window_.front().t, member.state->sample).own;
    }
  }
  return bytes > bytes_in(pool) / 2;
}

bool Attribution::shmem_is_tensors() const {
  return shmem_.tensors >= shmem_.total / 4;
}

// Empty for a cause that explains no growth.
std::optional<Attribution::Pool> Attribution::pool_of(Cause cause) const {
  switch (cause) {
    case Cause::none:
    case Cause::page_cache:
      break;
    case Cause::cow:
    case Cause::worker_growth:
      return Pool::workers;
    case Cause::helper_growth:
      return Pool::helpers;
    case Cause::main_growth:
      return Pool::main;
    case Cause::process_count:
      return largest_of({Pool::workers, Pool::helpers});
    case Cause::thread_count:
      return largest_of({Pool::workers, Pool::helpers, Pool::main, Pool::kernel});
    case Cause::buffer_filling:
      return largest_of({Pool::workers, Pool::helpers, Pool::main});
    case Cause::shared_memory:
    case Cause::tmpfs_files:
    case Cause::pinned_memory:
      return Pool::shmem;
    case Cause::kernel_memory:
      return Pool::kernel;
    case Cause::neighbour:
      return Pool::neighbours;
    case Cause::unknown:
      return Pool::other;
  }
  return std::nullopt;
}

double Attribution::bytes_of(Cause cause) const {
  double bytes = 0;
  if (cause == Cause::cow) {
    bytes = growth_.cow;
  } else if (cause == Cause::worker_growth) {
    bytes = workers_;
  } else if (cause == Cause::process_count) {
    bytes = growth_.workers + growth_.cow;
  } else if (cause == Cause::buffer_filling) {
    bytes = growth_.main + growth_.workers;
  } else if (const auto pool = pool_of(cause)) {
    bytes = bytes_in(*pool);
  }
  return std::max(bytes, 0.0);
}

CauseStanding Attribution::standing_of(Cause cause) const {
  const auto pool = pool_of(cause);
  if (!pool || (cause == Cause::buffer_filling && !has_buffers(scene_.occupants)))
    return CauseStanding::gone;
  double own = bytes_in(*pool);
  double leading = bytes_in(largest_);
  if (*pool == largest_) {
    const auto is_named_by_size = [](Cause c) {
      return c == Cause::cow || c == Cause::worker_growth;
    };
    if (!is_named_by_size(cause) || !is_named_by_size(leader_)) return CauseStanding::behind;
    own = bytes_of(cause);
    leading = bytes_of(leader_);
  }
  if (own < kGone * leading) return CauseStanding::gone;
  return own >= kClose * leading && leader_ != Cause::buffer_filling ? CauseStanding::close
                                                                     : CauseStanding::behind;
}

}  // namespace oomcast
