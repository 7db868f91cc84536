#include "agent/analysis/findings/investigator.h"

#include <algorithm>
#include <map>
#include <utility>

#include "agent/analysis/findings/attribution.h"
#include "agent/analysis/thresholds.h"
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

// Where use rises and falls, the lows of the first and the last `period` are compared.
Parts growth_over(DomainPoints window, double period) {
  const size_t early = window.size() - since(window, window.front().t + period).size() + 1;
  const Parts before = lowest(window.first(early));
  Parts growth = lowest(since(window, window.back().t - period));
  for (const auto& [name, part] : kPartNames) growth.*part -= before.*part;
  return growth;
}

// Every forked Python worker copies a little of its interpreter; that is not reported as a cause.
bool holds_much_cow(const Scene& scene) {
  const DomainPoint& now = scene.points.back();
  const double span = scene.forecast.period.value_or(now.t - scene.points.front().t);
  double copied = 0;
  for (const DomainPoint& point : since(scene.points, now.t - 1.5 * span)) {
    copied = std::max(copied, point.parts.cow);
  }
  const WorkerTotals workers(scene.occupants);
  return copied > std::max(0.1 * now.used, 32 * kMiB) &&
         copied > 0.15 * (workers.copied + workers.still_shared) &&
         (workers.count > 0 || scene.forecast.shape == Shape::sawtooth);
}

Cause cause_without_growth(const Scene& scene) {
  const DomainSample& sample = scene.sample;
  if (scene.thrashing) return Cause::unknown;
  if (sample.kind != DomainKind::cgroup && !scene.occupants.are_one_job) return Cause::none;
  if (holds_much_cow(scene)) return Cause::cow;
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
      return member.track->fill_rate(member.state->sample);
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

// Returns the culprit.
const Member* find_growers(const Scene& scene, const Attribution& attribution, double from,
                           Findings& found) {
  std::vector<std::pair<double, const Member*>> growers;
  const Member* culprit = nullptr;
  double most = 0;
  for (const auto* group : {&scene.occupants.members, &scene.occupants.neighbours}) {
    for (const Member& member : *group) {
      const ProcessPoint growth = member.track->growth_since(from, member.state->sample);
      const double bytes = !scene.sample.is().memory
                               ? growth.shmem
                               : growth.own + growth.cow + growth.shmem + growth.page_tables;
      if (bytes >= kMiB) growers.emplace_back(bytes, &member);
      const double share = growth_of_cause(member, growth, found.cause,
                                           group == &scene.occupants.neighbours, attribution);
      if (share > most) {
        most = share;
        culprit = &member;
      }
    }
  }
  if (found.cause == Cause::tmpfs_files) culprit = lone_writer(scene.occupants);
  if (culprit != nullptr) found.culprit = ref_of(*culprit->state);
  std::ranges::stable_sort(growers, std::greater(), [](auto& grower) { return grower.first; });
  growers.resize(std::min(growers.size(), kTopGrowers));
  for (const auto& [bytes, member] : growers) {
    found.top_growers.push_back({ref_of(*member->state), bytes});
  }
  return culprit;
}

// A process that has shown itself to be a worker of PyTorch's DataLoader.
bool is_loader_worker(const Member& member) {
  const ProcessFacts& facts = member.state->sample.facts;
  return member.state->identity.role == Role::worker &&
         (facts.worker_handlers || facts.comm == "pt_data_worker");
}

// What the culprit's job uses. Without a culprit, every job in the domain counts.
Software software_of(const Scene& scene, const Member* culprit, bool had_loader) {
  Software uses{.loader = scene.one_workload && had_loader};
  for (const Member& member : scene.occupants.members) {
    if (!scene.one_workload && culprit != nullptr &&
        member.state->identity.workload != culprit->state->identity.workload)
      continue;
    const ProcessFacts& facts = member.state->sample.facts;
    uses.loader = uses.loader || is_loader_worker(member);
    uses.torch = uses.torch || facts.torch;
    if (culprit == nullptr || culprit == &member)
      uses.python = uses.python || facts.has_framework() || facts.command != Command::other;
  }
  return uses;
}

void count_in_processes(const Scene& scene, const DomainPoint& first, Findings& found) {
  const DomainPoint& now = scene.points.back();
  // Workers that come and go beside the oldest ones, as for validation, count as a peak.
  const bool oldest = found.cause == Cause::cow && now.generation > 0;
  found.workers = WorkerTotals(scene.occupants, oldest ? (now.generation + now.t) / 2 : INFINITY);
  found.children = {first.children, now.children};
  int32_t lead = 0;  // of DataLoader workers over the other new children
  for (const Member& member : scene.occupants.members) {
    const ProcessSample& process = member.state->sample;
    if (!member.is_main && to_seconds(process.key.start_ns) > first.t)
      lead += is_loader_worker(member) ? 1 : -1;
    found.buffers.resident += process.buffers.value_or(Buffers{}).resident;
    found.buffers.size += process.buffers.value_or(Buffers{}).size;
    found.page_tables += member.track->now().page_tables;
    if (found.culprit_limit && is_within(process.cgroup, found.culprit_limit->cgroup))
      found.shares_culprit_limit = true;
  }
  found.new_children_load = lead > 0;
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

Investigator::Investigator(const SavedDomainHistory& saved)
    : cause_(saved.cause), loader_(saved.loader) {
  if (const auto& old = saved.episode)
    episode_ = {old->from, old->first, old->until, old->base, old->top};
}

void Investigator::save_to(SavedDomainHistory& saved) const {
  saved.cause = cause_.held();
  saved.loader = loader_;
  if (const auto& own = episode_)
    saved.episode = {own->from, own->first, own->until, own->base, own->top};
}

Findings Investigator::find(const Scene& scene, Inspections& inspections) {
  constexpr int32_t kFewestFiles = 16;
  const double now = scene.points.back().t;
  if (scene.forecast.kill || scene.thrashing) cause_.expect_trouble();
  if (episode_) {
    explained_since_ = episode_->from;
  } else {
    const Cause before = cause_.held();
    const Cause leader = cause_without_growth(scene);
    const bool is_news = leader == Cause::unknown && !explained_since_;
    const Cause cause =
        cause_.update(now, leader, is_news ? CauseStanding::gone : CauseStanding::behind, 0);
    if (cause != before || cause == leader) explained_since_.reset();
  }

  const DomainPoints window =
      since(scene.points, explained_since_.value_or(scene.projection.since));
  const double from = window.front().t;
  const Forecast& forecast = scene.forecast;
  const bool swings = forecast.shape == Shape::sawtooth || forecast.shape == Shape::spikes;
  const double period =
      swings ? std::min(forecast.period.value_or((now - from) / 4), (now - from) / 2) : 0;
  Findings found{.grew = explained_since_.has_value(),
                 .steady = grows_steadily(scene),
                 .window_seconds = now - from - period,
                 .growth = growth_over(window, period),
                 .now = window.back()};
  const Attribution attribution(scene, window, found.growth);
  if (episode_)
    cause_.update(now, attribution.leader(), attribution.standing_of(cause_.held()), now - from);
  found.cause = cause_.held();
  if (found.cause == Cause::none) return found;

  found.growth_of_cause = attribution.bytes_of(found.cause);
  found.shmem_is_tensors = attribution.shmem_is_tensors();
  const Member* culprit = find_growers(scene, attribution, from, found);
  if (culprit != nullptr) {
    found.threads = attribution.piled_up_threads(*culprit);
    found.culprit_limit = culprit->state->sample.limit;
    const CountChange files = culprit->track->change_of(&ProcessPoint::open_files, from);
    if (files.steady && files.rise() >= kFewestFiles) found.open_files = files;
  }
  found.uses = software_of(scene, culprit, loader_);
  count_in_processes(scene, window.front(), found);
  // A job that slows down near its limit hides what was plain before, so that is kept.
  const bool same_cause = found.cause == findings_.cause;
  found.held_back =
      scene.thrashing || found.now.used >= kThresholds.full_share * found.now.capacity;
  const bool as_before = found.held_back && same_cause;
  found.copying = as_before ? findings_.copying : scene.projection.copying;
  found.copies_to_come = as_before ? findings_.copies_to_come : scene.projection.copies_to_come;
  if (same_cause && !found.open_files) found.open_files = findings_.open_files;
  found.heap = inspections.censuses.explain(found, scene.occupants,
                                            same_cause ? findings_.heap : HeapFindings());
  found.blame = inspections.captures.explain(found, scene);
  return found;
}

const Findings& Investigator::update(const Scene& scene, Inspections& inspections) {
  loader_ = loader_ || std::ranges::any_of(scene.occupants.members, is_loader_worker);
  episode_ = next_episode(episode_, scene);
  Findings fresh = find(scene, inspections);
  // When workers exit or a victim frees its memory, the window shows next to no growth for a
  // moment. What is left of it must not replace the cause of a standing alarm.
  const bool alarm_stands = std::exchange(alarmed_, scene.forecast.alarm) && alarmed_;
  if (!alarm_stands || scene.thrashing || fresh.gross_growth() > findings_.gross_growth() / 20)
    findings_ = std::move(fresh);
  return findings_;
}

}  // namespace oomcast
