#include "agent/analysis/findings/censuses.h"

#include <algorithm>

#include "agent/analysis/findings/holders.h"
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

bool has_remedy(const Diagnosis& diagnosis, Remedy::Kind kind) {
  return std::ranges::count(diagnosis.remedies, kind, &Remedy::kind) > 0;
}

bool could_have_holder(const Diagnosis& diagnosis) {
  for (const Cause cause : {Cause::none, Cause::page_cache, Cause::neighbour, Cause::tmpfs_files,
                            Cause::kernel_memory}) {
    if (diagnosis.cause == cause) return false;
  }
  return !has_remedy(diagnosis, Remedy::Kind::none_needed) &&
         !has_remedy(diagnosis, Remedy::Kind::too_early);
}

// Empty for a process with little part in the diagnosed growth.
std::optional<double> rate_in(const Diagnosis& diagnosis, int32_t pid) {
  const auto& growers = diagnosis.top_growers;
  const auto found =
      std::ranges::find(growers, pid, [](auto& grower) { return grower.process.pid; });
  const bool is_culprit = diagnosis.culprit && diagnosis.culprit->pid == pid;
  if (found == growers.end()) return is_culprit ? std::optional(0.0) : std::nullopt;
  if (!is_culprit && found->bytes < growers.front().bytes / 4) return std::nullopt;
  return found->bytes / std::max(diagnosis.window_seconds, 1.0);
}

// The remedy that takes their place comes first, unless the job is stuck.
void replace_guesses(Diagnosis& diagnosis, Remedy::Kind with) {
  std::vector<Remedy>& remedies = diagnosis.remedies;
  if (std::erase_if(remedies, [](const Remedy& remedy) { return remedy.is_guess(); }) == 0) return;
  if (with == Remedy::Kind::release_holder && diagnosis.holders.front().objects.own) {
    std::erase_if(remedies, [](const Remedy& remedy) {
      return remedy.kind == Remedy::Kind::restart_helper ||
             remedy.kind == Remedy::Kind::release_batches;
    });
  }
  remedies.insert(remedies.begin() + (has_remedy(diagnosis, Remedy::Kind::raise_limit) ? 1 : 0),
                  {with});
}

}  // namespace

void Censuses::add(const Snapshot& snapshot) {
  const auto& processes = snapshot.processes;
  for (const Census& census : snapshot.censuses) {
    const auto found = std::ranges::find(processes, census.pid, [](auto& p) { return p.key.pid; });
    if (found != processes.end()) latest_[found->key] = census;
  }
  std::erase_if(latest_, [&](const auto& entry) {
    return std::ranges::find(processes, entry.first, &ProcessSample::key) == processes.end();
  });
}

void Censuses::explain(DomainState& domain, const DomainProcesses& occupants,
                       int64_t now_ns) const {
  Diagnosis& diagnosis = domain.diagnosis;
  if (latest_.empty() || !could_have_holder(diagnosis)) return;
  const int64_t from_ns = now_ns - static_cast<int64_t>(diagnosis.window_seconds * 1e9);
  std::vector<RankedHolder> ranked;
  const Census* main_census = nullptr;  // that of the process that grows most
  double highest = -1;
  for (const Member& member : occupants.members) {
    const auto found = latest_.find(member.state->sample.key);
    if (found == latest_.end()) continue;
    const Census& census = found->second;
    const ProcessRef process = ref_of(*member.state);
    // Any worker stands for the others, which need not be among the few that grow most.
    const bool is_like_culprit = diagnosis.culprit && process.identity.role == Role::worker &&
                                 diagnosis.culprit->identity.role == Role::worker &&
                                 diagnosis.culprit->identity.workload == process.identity.workload;
    auto rate = rate_in(diagnosis, census.pid);
    if (!rate && is_like_culprit && diagnosis.culprit)
      rate = rate_in(diagnosis, diagnosis.culprit->pid);
    if (!rate) continue;
    if (diagnosis.cause == Cause::cow) {
      if (domain.forecast.kill) diagnosis.holders = largest_containers(census, process);
      continue;
    }
    std::ranges::move(rank_holders(census, process, from_ns, *rate), std::back_inserter(ranked));
    if (*rate > std::exchange(highest, std::max(highest, *rate))) main_census = &census;
  }
  if (!ranked.empty()) diagnosis.holders = likeliest_holders(std::move(ranked));

  if (!diagnosis.holders.empty()) diagnosis.evidence.push_back({Evidence::Kind::holder});
  if (main_census == nullptr) return;
  if (!diagnosis.holders.empty()) {
    if (diagnosis.holders.front().objects.keeping == Keeping::garbage && !main_census->gc_enabled)
      diagnosis.evidence.push_back({Evidence::Kind::heap_gc_disabled});
    replace_guesses(diagnosis, Remedy::Kind::release_holder);
  } else if (!main_census->problem.empty()) {
    diagnosis.evidence.push_back(
        {.kind = Evidence::Kind::heap_unread, .text = main_census->problem});
  } else if (main_census->complete_since_ns > 0 && !has_large_gain(*main_census) &&
             std::ranges::any_of(diagnosis.remedies, &Remedy::is_guess)) {
    diagnosis.evidence.push_back({Evidence::Kind::no_holder});
    replace_guesses(diagnosis, Remedy::Kind::check_native);
  }
}

}  // namespace oomcast
