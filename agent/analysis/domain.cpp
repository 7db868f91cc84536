#include "agent/analysis/domain.h"

#include <algorithm>
#include <set>

#include "agent/analysis/findings/victim.h"
#include "agent/analysis/judge/thrashing.h"
#include "agent/analysis/thresholds.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

Bounds bounds_of(const DomainSample& sample, const DomainProcesses& processes,
                 const Censuses& censuses) {
  if (!sample.is().memory) return {};
  Bounds bounds;
  bool reading = false;
  for (const Member& member : processes.members) {
    // A parent's copies are bounded by what its children share, which is counted with them.
    bounds.still_shared += sample.sums_rss ? 0 : member.track->still_shared();
    reading = reading || member.track->is_reading_files();
    censuses.add_bounds(member, processes, bounds);
    if (const auto& buffers = member.state->sample.buffers) {
      bounds.unfilled += static_cast<double>(buffers->size - buffers->resident);
      bounds.buffer_size += static_cast<double>(buffers->size);
      bounds.fill_rate += member.track->fill_rate(member.state->sample);
    }
  }
  // Charges are taken in batches, and pages that the job is reading right now cannot be evicted.
  bounds.reserve =
      kMiB + (reading ? std::min(static_cast<double>(sample.page_cache) / 2, 7 * kMiB) : 0);
  return bounds;
}

// A sidecar or a wrapper that is watched only for its place does not count beside a recognised job.
std::vector<Workload> workloads_of(const DomainSample& sample, const DomainProcesses& processes) {
  const auto is_incidental = [](const Member& member) {
    return member.state->sample.facts.by_placement;
  };
  const bool skips =
      !sample.is().whole_node && !std::ranges::all_of(processes.members, is_incidental);
  std::set<Workload> workloads;
  const Workload* last = nullptr;
  for (const Member& member : processes.members) {
    if (skips && is_incidental(member)) continue;
    const Workload& workload = member.state->identity.workload;
    if (last == nullptr || workload != *last) last = &*workloads.insert(workload).first;
  }
  return {workloads.begin(), workloads.end()};
}

}  // namespace

Domain::Domain(const SavedDomainHistory& saved, const DomainProcesses& processes,
               Inspections& inspections)
    : track_(saved, processes),
      outlook_(saved.alarm_since),
      investigator_(saved),
      news_(saved.told) {
  project(processes, inspections.censuses);
  assess(processes, inspections, false);
  track_.note_estimate(saved.points.back().published);
}

SavedDomainHistory Domain::saved() const {
  SavedDomainHistory saved = track_.saved();
  saved.alarm_since = alarm_since();
  investigator_.save_to(saved);
  saved.told = news_.told();
  return saved;
}

void Domain::begin_job(double t) {
  track_.begin_job(t);
  projector_ = {};
  outlook_ = OutlookJudge();
  investigator_ = Investigator();
  if (!precedent_) news_.begin_job();
}

void Domain::begin_after_rescue() {
  if (track_.points().empty()) return;
  const double now = track_.points().back().t;
  if (const auto growth = std::exchange(last_growth_, std::nullopt);
      growth && now - growth->until < kLongestShutdownSeconds)
    precedent_ = growth;
  is_rescued_ = true;
  if (!precedent_) return;
  precedent_->until = now;
  news_.note_rescue();
}

// It stands in for a fit until the new growth has been seen for long enough to give a better one.
std::optional<EarlierGrowth> Domain::earlier_growth() const {
  const DomainPoints job = track_.points_of_job();
  if (!precedent_ || track_.is_starting()) return std::nullopt;
  if (job.size() > 2 * kThresholds.fewest_samples &&
      job.back().t - job.front().t > kThresholds.passing_share * precedent_->seconds)
    return std::nullopt;
  return precedent_;
}

void Domain::measure(double t, const DomainSample& sample, const DomainProcesses& processes) {
  const bool is_rescued = std::exchange(is_rescued_, false);
  if (precedent_ && !is_rescued && t > precedent_->until + 2 * precedent_->seconds)
    precedent_.reset();
  if (is_rescued) track_.begin_job(t);
  const double generation = precedent_ ? track_.points().back().generation : 0;
  // Each estimate rests on those before it, so the skipped samples get theirs now.
  track_.add(t, sample, processes, [&] {
    if (processes.are_one_job) return;
    const DomainPoints job = track_.points_of_job();
    if (is_out_of_reach(since(job, projection_.since))) return;
    projection_ = projector_.update(job, projection_.bounds);
    const Circumstances then{.sample = track_.sample(), .seconds_left = processes.seconds_left};
    track_.note_estimate(OutlookJudge(outlook_).judge(job, projection_, then).kill);
  });
  // The rest of an epoch that a rescue has split says nothing about how long an epoch is.
  const bool ends_epoch = precedent_ && track_.points().back().generation != generation;
  if (track_.job_began() == t || ends_epoch) begin_job(t);
}

DomainGrowth Domain::project(const DomainProcesses& processes, const Censuses& censuses) {
  const Bounds bounds = bounds_of(track_.sample(), processes, censuses);
  // A buffer that has fitted and is full leaves no evidence of growth. A smaller leak beside it is
  // measured afresh.
  if (projection_.buffer_filling && bounds.fill_rate == 0 && !assessment_->forecast.alarm &&
      projection_.top + projection_.bounds.unfilled < track_.points().back().capacity)
    begin_job(track_.points().back().t);
  projection_ = projector_.update(track_.points_of_job(), bounds);
  workloads_ = workloads_of(track_.sample(), processes);
  return {track_.sample(), workloads_, projection_.bytes_per_second, investigator_.findings()};
}

void Domain::assess(const DomainProcesses& processes, Inspections& inspections, bool shielded) {
  const DomainSample& sample = track_.sample();
  const DomainPoints job = track_.points_of_job();
  const bool thrashing = is_thrashing(track_.points(), sample);
  Forecast forecast = outlook_.judge(job, projection_,
                                     {sample, track_.is_starting(), thrashing, shielded,
                                      processes.seconds_left, earlier_growth()});
  track_.note_estimate(forecast.kill);
  if (const DomainPoint& first = since(job, projection_.since).front();
      (forecast.alarm || (forecast.kill && !precedent_)) && projection_.growing &&
      job.back().used > first.used) {
    const double seconds = job.back().t - first.t;
    last_growth_ = {(job.back().used - first.used) / seconds, seconds, job.back().t};
  }
  const Findings& findings = investigator_.update(
      {sample, job, processes, projection_, forecast, thrashing, workloads_.size() == 1},
      inspections);
  forecast.victim = likely_victim(sample, forecast, processes,
                                  investigator_.growth_since().value_or(job.back().t));
  assessment_ = std::make_shared<const Assessment>(
      Assessment{sample, workloads_, projection_, std::move(forecast), thrashing, findings,
                 track_.last_high(), track_.job_began(), processes.node_bytes});
}

}  // namespace oomcast
