#include "agent/analysis/domain_track.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "agent/analysis/findings/victim.h"
#include "agent/analysis/judge/thrashing.h"
#include "agent/analysis/judge/time_limit.h"
#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/measure.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

using Phase = JobPhases::Phase;

Bounds bounds_of(const DomainSample& sample, const DomainProcesses& processes) {
  if (sample.kind == DomainKind::shm) return {};
  Bounds bounds;
  bool reading = false;
  for (const Member& member : processes.members) {
    // A parent's copies are bounded by what its children share, which is counted with them.
    bounds.still_shared += sample.sums_rss ? 0 : member.track->still_shared();
    reading = reading || member.track->is_reading_files();
    if (const auto& buffers = member.state->sample.buffers) {
      bounds.unfilled += static_cast<double>(buffers->size - buffers->resident);
      bounds.buffer_size += static_cast<double>(buffers->size);
      bounds.fill_rate += member.track->fill_rate();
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
      sample.kind != DomainKind::host && !std::ranges::all_of(processes.members, is_incidental);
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

DomainTrack::DomainTrack(const SavedDomainHistory& saved, const DomainProcesses& processes)
    : began_(saved.job_began),
      phases_(saved.points.back().loaded),
      alarm_(saved.alarm_since),
      diagnosed_{CauseHold(saved.cause), std::nullopt, saved.loader},
      state_{saved.sample} {
  for (const auto& p : saved.points) {
    // Version 1 stored no averages.
    const Averages mean = p.mean_t > 0
                              ? Averages{p.mean_t, p.mean_used, p.workers, p.copies, p.loaded}
                              : Averages{p.t, p.used, p.parts.workers + p.parts.cow, p.parts.cow};
    history_.push({p.t,
                   p.level,
                   p.used,
                   p.low,
                   p.high,
                   p.high_t,
                   p.capacity,
                   p.parts,
                   p.children,
                   p.refaulted,
                   p.published,
                   mean,
                   p.generation,
                   {p.surveyed, p.tensors, p.pinned, p.files}});
  }
  phases_.update(saved.sample, processes);
  forecast(processes);
  conclude(processes, false);
  history_.back().forecast = saved.points.back().published;
}

SavedDomainHistory DomainTrack::saved() const {
  SavedDomainHistory saved{state_.sample,    {}, began_, alarm_since(), diagnosed_.cause.held(),
                           diagnosed_.loader};
  for (const auto& p : points()) {
    saved.points.push_back({p.t,
                            p.level,
                            p.used,
                            p.low,
                            p.high,
                            p.high_t,
                            p.capacity,
                            p.parts,
                            p.children,
                            p.refaulted,
                            p.forecast,
                            p.mean.t,
                            p.mean.used,
                            p.mean.workers,
                            p.mean.copies,
                            p.mean.loaded,
                            p.generation,
                            p.shmem_kinds.total,
                            p.shmem_kinds.tensors,
                            p.shmem_kinds.pinned,
                            p.shmem_kinds.files});
  }
  return saved;
}

void DomainTrack::begin_job(double t) {
  began_ = std::max(began_, t);
  projector_ = {};
  alarm_ = OutlookJudge();
  diagnosed_ = DiagnosisMemory();
}

const DomainState& DomainTrack::add(double t, const DomainSample& sample,
                                    const DomainProcesses& processes) {
  state_.sample = sample;
  phase_ = phases_.update(sample, processes);
  // A buffer that has fitted and is full leaves no evidence of growth.
  const bool filled = projection_.buffer_filling && !state_.forecast.kill &&
                      bounds_of(sample, processes).unfilled == 0;
  if (phase_ != Phase::running || filled) begin_job(t);
  history_.push(measure(t, sample, processes, phases_.loaded()));
  forecast(processes);
  return state_;
}

void DomainTrack::forecast(const DomainProcesses& processes) {
  projection_ = projector_.update(since(points(), began_), bounds_of(state_.sample, processes));
  state_.workloads = workloads_of(state_.sample, processes);
  state_.thrashing = is_thrashing(points(), state_.sample);
  state_.forecast = {.bytes_per_second = projection_.bytes_per_second};
}

// When workers exit or a victim frees its memory, the window shows next to no growth for a moment.
// What is left of it must not replace the cause of a standing alarm.
Diagnosis DomainTrack::hold_through_drop(Diagnosis fresh) {
  const auto gained = [](const Diagnosis& diagnosis) {
    double bytes = 0;
    for (const auto& [name, part] : kPartNames) bytes += std::max(diagnosis.growth.*part, 0.0);
    return bytes;
  };
  if (!state_.forecast.alarm) {
    alarmed_for_.reset();
    return fresh;
  }
  if (!alarmed_for_ || state_.thrashing || gained(fresh) > gained(*alarmed_for_) / 20)
    alarmed_for_ = std::move(fresh);
  return *alarmed_for_;
}

const DomainState& DomainTrack::conclude(const DomainProcesses& processes, bool shielded) {
  const DomainSample& sample = state_.sample;
  const DomainPoints job = since(points(), began_);
  const double now = job.back().t;
  const Forecast forecast = alarm_.judge(
      job, projection_,
      {sample, phase_ == Phase::importing, state_.thrashing, shielded, processes.seconds_left});
  history_.back().forecast = forecast.kill;
  episode_ = next_episode(episode_, projection_, forecast, job, state_.thrashing);

  const auto growth_since = episode_ ? std::optional(episode_->from) : std::nullopt;
  state_.job_began = began_;
  state_.forecast = forecast;
  state_.forecast.victim = likely_victim(sample, forecast, processes, growth_since.value_or(now));
  state_.diagnosis =
      hold_through_drop(diagnose({state_, job, processes, projection_, growth_since}, diagnosed_));
  return state_;
}

}  // namespace oomcast
