#include "agent/analysis/findings/diagnosis.h"

#include <algorithm>
#include <map>

#include "agent/analysis/findings/attribution.h"
#include "agent/analysis/judge/advice.h"
#include "agent/analysis/track/statistics.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

constexpr size_t kTopGrowers = 5;

Parts lowest(DomainPoints points) {
  Parts low = points.front().parts;
  for (const DomainPoint& point : points) {
    for (const auto& [name, part] : kPartNames) low.*part = std::min(low.*part, point.parts.*part);
  }
  return low;
}

// Where use rises and falls, the lows of the first and the last period are compared.
Parts growth_over(DomainPoints window, const Forecast& forecast) {
  const bool swings = forecast.shape == Shape::sawtooth || forecast.shape == Shape::spikes;
  const double span = window.back().t - window.front().t;
  const double period = swings ? std::min(forecast.period.value_or(span / 4), span / 2) : 0;
  const size_t early = window.size() - since(window, window.front().t + period).size() + 1;
  const Parts before = lowest(window.first(early));
  Parts growth = lowest(since(window, window.back().t - period));
  for (const auto& [name, part] : kPartNames) growth.*part -= before.*part;
  return growth;
}

// Every forked Python worker copies a little of its interpreter; that is not reported as a cause.
bool holds_much_cow(const DiagnosisInput& input) {
  const DomainPoint& now = input.points.back();
  const double span = input.domain.forecast.period.value_or(now.t - input.points.front().t);
  double copied = 0;
  for (const DomainPoint& point : since(input.points, now.t - 1.5 * span)) {
    copied = std::max(copied, point.parts.cow);
  }
  const WorkerTotals workers(input.occupants);
  return copied > 0.1 * now.used && copied > 0.15 * (workers.copied + workers.still_shared) &&
         (workers.count > 0 || input.domain.forecast.shape == Shape::sawtooth);
}

Cause cause_without_growth(const DiagnosisInput& input) {
  const DomainSample& sample = input.domain.sample;
  if (input.domain.thrashing) return Cause::unknown;
  if (sample.kind != DomainKind::cgroup) return Cause::none;
  if (holds_much_cow(input)) return Cause::cow;
  const auto limit = static_cast<double>(sample.limit);
  const auto cache = static_cast<double>(sample.page_cache);
  const bool looks_full = static_cast<double>(sample.unreclaimable()) + cache > 0.8 * limit;
  return looks_full && cache > 0.2 * limit ? Cause::page_cache : Cause::none;
}

// A process's part in the growth of the kind that `cause` names.
double growth_of_cause(const Member& member, const ProcessPoint& growth, Cause cause,
                       bool is_neighbour, const Attribution& attribution) {
  constexpr double kPerOpenFile = 4096;  // a pipe or socket with data in it takes more
  if (is_neighbour != (cause == Cause::neighbour)) return 0;
  switch (cause) {
    case Cause::cow:
      return growth.cow;
    case Cause::worker_growth:
      return member.duty == Duty::worker ? growth.own : 0;
    case Cause::helper_growth:
      return member.duty == Duty::helper ? growth.own : 0;
    case Cause::main_growth:
      return member.duty == Duty::main ? growth.own : 0;
    case Cause::thread_count:
      return attribution.piled_up_threads(member) ? growth.own + growth.page_tables : 0;
    case Cause::pinned_memory:
      return member.state->sample.pinned ? growth.shmem : 0;
    case Cause::kernel_memory:
      return growth.page_tables + kPerOpenFile * growth.open_files;
    case Cause::buffer_filling:
      return member.track->fill_rate();
    case Cause::neighbour:
      return growth.own;
    // A trainer can keep batches without mapping them, and it starts the workers. So it is the
    // culprit of these two causes unless another process clearly holds the growth.
    case Cause::shared_memory:
      return growth.shmem + (member.state->identity.role == Role::trainer ? 8 * kMiB : 0);
    case Cause::process_count:
      if (member.state->identity.role == Role::launcher) return 0;
      return member.duty == Duty::main ? member.track->now().rss : 0;
    default:
      return 0;
  }
}

// Nothing tells which process wrote a file, so there is a culprit only where one could have.
const Member* lone_writer(const DomainProcesses& occupants) {
  const Member* found = nullptr;
  for (const Member& member : occupants.members) {
    const ProcessFacts& facts = member.state->sample.facts;
    const bool only_starts_others = member.duty == Duty::main && occupants.members.size() > 1 &&
                                    (member.state->identity.role == Role::launcher ||
                                     (facts.command == Command::other && !facts.has_framework()));
    if (only_starts_others || facts.command == Command::helper) continue;
    if (std::exchange(found, &member) != nullptr) return nullptr;
  }
  return found;
}

void find_culprit_and_growers(const DiagnosisInput& input, const Attribution& attribution,
                              double from, Diagnosis& diagnosis) {
  std::vector<std::pair<double, const Member*>> growers;
  const Member* culprit = nullptr;
  double most = 0;
  for (const auto* group : {&input.occupants.members, &input.occupants.neighbours}) {
    for (const Member& member : *group) {
      const ProcessPoint growth = member.track->growth_since(from, member.state->sample);
      const double bytes = input.domain.sample.kind == DomainKind::shm
                               ? growth.shmem
                               : growth.own + growth.cow + growth.shmem + growth.page_tables;
      if (bytes >= kMiB) growers.emplace_back(bytes, &member);
      const double share = growth_of_cause(member, growth, diagnosis.cause,
                                           group == &input.occupants.neighbours, attribution);
      if (share > most) {
        most = share;
        culprit = &member;
      }
    }
  }
  if (diagnosis.cause == Cause::tmpfs_files) culprit = lone_writer(input.occupants);
  if (culprit != nullptr) diagnosis.culprit = ref_of(*culprit->state);
  std::ranges::stable_sort(growers, std::greater(), [](auto& grower) { return grower.first; });
  growers.resize(std::min(growers.size(), kTopGrowers));
  for (const auto& [bytes, member] : growers) {
    diagnosis.top_growers.push_back({ref_of(*member->state), bytes});
  }
}

}  // namespace

WorkerTotals::WorkerTotals(const DomainProcesses& occupants, double started_by) {
  std::map<ProcessKey, int64_t> last_start;  // by parent
  std::vector<double> sizes;
  std::vector<double> gaps;
  bool all_fresh = true;
  for (const Member& member : occupants.members) {
    if (member.duty != Duty::worker || to_seconds(member.state->sample.key.start_ns) > started_by)
      continue;
    const ProcessSample& sample = member.state->sample;
    const ProcessPoint& now = member.track->now();
    ++count;
    const int64_t before = std::exchange(last_start[sample.parent], sample.key.start_ns);
    if (before != 0) gaps.push_back(to_seconds(sample.key.start_ns - before));
    held += now.own + now.cow + now.page_tables;
    copied += now.cow;
    still_shared += member.track->still_shared();
    sizes.push_back(now.own + now.cow + now.page_tables);
    counted_whole = counted_whole && sample.counted_from_start;
    estimated = estimated || sample.cow_estimated;
    all_fresh = all_fresh && (!sample.facts.forked || sample.facts.command == Command::fork_server);
  }
  ranks = static_cast<int32_t>(last_start.size());
  typical_own = median(std::move(sizes));
  // Several loaders show as bursts of starts with long gaps between them.
  std::ranges::sort(gaps);
  one_startup = all_fresh && !gaps.empty() && gaps.back() <= 4 * gaps[gaps.size() / 4];
}

bool is_loader_worker(const Member& member) {
  const ProcessFacts& facts = member.state->sample.facts;
  return member.state->identity.role == Role::worker &&
         (facts.worker_handlers || facts.comm == "pt_data_worker");
}

Diagnosis diagnose(const DiagnosisInput& input, DiagnosisMemory& memory) {
  memory.loader = memory.loader || std::ranges::any_of(input.occupants.members, is_loader_worker);
  const double now = input.points.back().t;
  if (input.domain.forecast.kill || input.domain.thrashing) memory.cause.expect_trouble();
  DiagnosisInput held = input;
  if (!input.growth_since) {
    const Cause before = memory.cause.held();
    const Cause leader = cause_without_growth(input);
    const bool is_news = leader == Cause::unknown && !memory.growth_since;
    const Cause cause =
        memory.cause.update(now, leader, is_news ? CauseStanding::gone : CauseStanding::behind, 0);
    if (cause == before && cause != leader) held.growth_since = memory.growth_since;
  }
  memory.growth_since = held.growth_since;

  Diagnosis diagnosis;
  const DomainPoints window =
      since(input.points, held.growth_since.value_or(input.projection.since));
  diagnosis.window_seconds = window.back().t - window.front().t;
  diagnosis.growth = growth_over(window, input.domain.forecast);
  const Attribution attribution(held, window, diagnosis.growth);
  if (input.growth_since) {
    memory.cause.update(now, attribution.leader(), attribution.standing_of(memory.cause.held()),
                        diagnosis.window_seconds);
  }
  diagnosis.cause = memory.cause.held();
  if (diagnosis.cause != Cause::none)
    find_culprit_and_growers(held, attribution, window.front().t, diagnosis);
  advise({held, window, attribution, memory.loader}, diagnosis);
  return diagnosis;
}

}  // namespace oomcast
