#include "agent/analysis/findings/censuses.h"

#include <algorithm>
#include <utility>

#include "agent/analysis/findings/holders.h"
#include "agent/analysis/findings/native_holders.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

// Whether some object has gained much, however unsteadily. The growth may then be Python's after
// all.
bool has_large_gain(const Census& census) {
  return std::ranges::any_of(census.growing, [](const HeapSeries& series) {
    if (series.counts.empty()) return false;
    const auto& [first, last] = std::tie(series.counts.front(), series.counts.back());
    const auto gain = static_cast<double>(last.bytes) - static_cast<double>(first.bytes);
    const auto grown =
        static_cast<double>(last.process_bytes) - static_cast<double>(first.process_bytes);
    const bool has_more_unsized = series.objects.own && last.unsized / 2 > first.unsized + 4;
    return has_more_unsized || (gain > 8 * kMiB && gain > grown / 2);
  });
}

// The dataset that forked workers copy, by reading it.
std::vector<Holder> largest_containers(const Census& census, const ProcessRef& process) {
  constexpr int64_t kLargestItem = 64 << 10;  // larger items have few reference counts to a page
  std::vector<Holder> holders;
  for (const HeapSeries& series : census.largest) {
    if (series.counts.empty()) continue;
    const HeapCount& count = series.counts.back();
    if (count.bytes / kLargestItem < count.items)
      holders.push_back(
          {process, series.objects, count.items, 0, static_cast<double>(count.bytes)});
  }
  return holders;
}

const HeapSeries* series_of(const std::vector<HeapSeries>& growing, const HeldObjects& objects) {
  const auto found =
      std::ranges::find(growing, objects.name, [](auto& one) { return one.objects.name; });
  return found != growing.end() ? &*found : nullptr;
}

bool can_have_holder(Cause cause) {
  return cause == Cause::unknown || (is_within_jobs(cause) && cause != Cause::tmpfs_files);
}

// Empty for a process with little part in the diagnosed growth.
std::optional<double> rate_in(const Findings& found, int32_t pid) {
  const auto& growers = found.top_growers;
  const auto it = std::ranges::find(growers, pid, [](auto& grower) { return grower.process.pid; });
  const bool is_culprit = found.culprit && found.culprit->pid == pid;
  if (it == growers.end()) return is_culprit ? std::optional(0.0) : std::nullopt;
  if (!is_culprit && it->bytes < growers.front().bytes / 4) return std::nullopt;
  return it->bytes / std::max(found.window_seconds, 1.0);
}

// Processes of the holder's role that grow at half its pace or more are taken to have it too.
void count_alike(Holder& holder, const Findings& found, const DomainProcesses& occupants) {
  if (holder.bytes_per_second.value_or(0) <= 0 || found.gross_growth() <= 0) return;
  const double gained = holder.bytes_per_second.value_or(0) * found.window_seconds;
  const auto grows_alike = [&](const Member& member) {
    const ProcessPoint growth =
        member.track->growth_since(found.now.t - found.window_seconds, member.state->sample);
    return member.state->sample.key.pid != holder.process.pid &&
           holder.process.identity.role != Role::other &&
           is_alike(member.state->identity, holder.process.identity) &&
           growth.own + growth.shmem > gained / 2;
  };
  holder.processes =
      1 + static_cast<int32_t>(std::ranges::count_if(occupants.members, grows_alike));
  holder.share = std::min(holder.processes * gained / found.gross_growth(), 1.0);
}

}  // namespace

void Censuses::add(const Snapshot& snapshot) {
  const auto& processes = snapshot.processes;
  for (const Census& census : snapshot.censuses) {
    const auto found = std::ranges::find(processes, census.pid, [](auto& p) { return p.key.pid; });
    if (found == processes.end()) continue;
    Census before = std::exchange(latest_[found->key], census);
    // Only the empty census that marks an exec is as new as its snapshot.
    if (census.time_ns == snapshot.time_ns) before.growing.clear();
    growing_before_[found->key] = std::move(before.growing);
  }
  std::erase_if(latest_, [&](const auto& entry) {
    return std::ranges::find(processes, entry.first, &ProcessSample::key) == processes.end();
  });
  std::erase_if(growing_before_, [&](const auto& entry) { return !latest_.contains(entry.first); });
}

// A heap changes while it is read, so one census can miss a variable. The variable's items then
// look as if nothing led to them.
bool Censuses::may_have_missed(const ProcessKey& process, const HeldObjects& objects) const {
  const auto before = growing_before_.find(process);
  return before != growing_before_.end() && series_of(before->second, objects) != nullptr &&
         series_of(latest_.at(process).growing, objects) == nullptr;
}

// The collector's list changes most, and with the collector off no garbage goes.
bool Censuses::shows_end_of(const ProcessKey& process, const HeldObjects& objects,
                            int64_t from_ns) const {
  const Census& census = latest_.at(process);
  if (!census.problem.empty() || (objects.keeping == Keeping::garbage && !census.gc_enabled))
    return false;
  const HeapSeries* series = series_of(census.growing, objects);
  return series != nullptr ? has_stopped(*series, from_ns) : !may_have_missed(process, objects);
}

HeapFindings Censuses::explain(const Findings& found, const DomainProcesses& occupants,
                               HeapFindings before) const {
  if (!can_have_holder(found.cause)) return {};
  const auto from_ns = static_cast<int64_t>((found.now.t - found.window_seconds) * 1e9);
  HeapFindings heap = std::move(before);
  std::vector<RankedHolder> ranked;
  double highest = -1;
  for (const Member& member : occupants.members) {
    const auto latest = latest_.find(member.state->sample.key);
    if (latest == latest_.end()) continue;
    const Census& census = latest->second;
    const ProcessRef process = ref_of(*member.state);
    std::erase_if(heap.holders, [&](const Holder& old) {
      return old.process.pid == census.pid && shows_end_of(latest->first, old.objects, from_ns);
    });
    if (!heap.holders.empty() && heap.holders.front().process.pid == census.pid &&
        may_have_missed(latest->first, heap.holders.front().objects))
      continue;
    // Any worker stands for the others, which need not be among the few that grow most.
    auto rate = rate_in(found, census.pid);
    if (!rate && process.identity.role == Role::worker && found.culprit &&
        is_alike(found.culprit->identity, process.identity))
      rate = rate_in(found, found.culprit->pid);
    if (!rate) continue;
    if (found.cause == Cause::cow) {
      heap.holders = largest_containers(census, process);
      continue;
    }
    std::ranges::move(rank_holders(census, process, from_ns, *rate), std::back_inserter(ranked));
    if (*rate <= std::exchange(highest, std::max(highest, *rate))) continue;
    heap.gc_enabled = census.gc_enabled;
    heap.problem = census.problem;
    if (census.complete_since_ns > 0 && census.time_ns > from_ns && !has_large_gain(census))
      heap.unowned = unowned_memory(census);
  }
  if (ranked.empty()) return heap;
  heap.holders = likeliest_holders(std::move(ranked));
  heap.unowned.reset();
  for (Holder& holder : heap.holders) count_alike(holder, found, occupants);
  return heap;
}

void Censuses::add_bounds(const Member& member, const DomainProcesses& occupants,
                          Bounds& bounds) const {
  const auto latest = latest_.find(member.state->sample.key);
  if (latest == latest_.end() || member.state->sample.buffers) return;
  const auto stands_for = [&](const Member& other) {
    return &other == &member || (member.state->identity.role != Role::other &&
                                 is_alike(other.state->identity, member.state->identity) &&
                                 !latest_.contains(other.state->sample.key));
  };
  for (const auto& [objects, counts] : latest->second.growing) {
    if (objects.capacity <= 0 || counts.size() < 2 || counts.back().items <= 0) continue;
    const auto& [early, last] = std::tie(counts[(counts.size() - 1) / 2], counts.back());
    const auto bytes = static_cast<double>(last.bytes);
    const bool in_bytes = objects.keeping == Keeping::array;
    const double each = in_bytes ? 1 : bytes / static_cast<double>(last.items);
    const double size = each * static_cast<double>(objects.capacity);
    const auto gained =
        static_cast<double>(in_bytes ? last.bytes - early.bytes : last.items - early.items);
    const double rate = each * gained / std::max(to_seconds(last.time_ns - early.time_ns), 1e-3);
    const double rest = size - bytes - rate * (member.track->now().t - to_seconds(last.time_ns));
    if (rate <= 0 || rest <= 0) continue;
    const auto copies = static_cast<double>(std::ranges::count_if(occupants.members, stands_for));
    bounds.unfilled += copies * rest;
    bounds.fill_rate += copies * rate;
    bounds.buffer_size += copies * size;
  }
}

}  // namespace oomcast
