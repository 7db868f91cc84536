#include "agent/analysis/track/domain_track.h"

#include <cmath>

#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/measure.h"

namespace oomcast {
namespace {

// Calls `copy` with each figure of a point and the place where it is stored.
void pair_figures(auto& point, auto& saved, auto copy) {
  copy(point.t, saved.t);
  copy(point.level, saved.level);
  copy(point.used, saved.used);
  copy(point.low, saved.low);
  copy(point.high, saved.high);
  copy(point.high_t, saved.high_t);
  copy(point.capacity, saved.capacity);
  copy(point.parts, saved.parts);
  copy(point.children, saved.children);
  copy(point.refaulted, saved.refaulted);
  copy(point.forecast, saved.published);
  copy(point.mean.t, saved.mean_t);
  copy(point.mean.used, saved.mean_used);
  copy(point.mean.workers, saved.workers);
  copy(point.mean.copies, saved.copies);
  copy(point.mean.loaded, saved.loaded);
  copy(point.generation, saved.generation);
  copy(point.shmem_kinds.total, saved.surveyed);
  copy(point.shmem_kinds.tensors, saved.tensors);
  copy(point.shmem_kinds.pinned, saved.pinned);
  copy(point.shmem_kinds.files, saved.files);
}

// Of a skipped sample only the domain's use is known, and of a job's own memory nothing. All else
// is taken to have moved steadily from `last` to `next`, or in step with a use that clearly did
// not.
DomainPoint point_between(const DomainPoint& last, const DomainPoint& next, double t,
                          std::optional<double> growth) {
  const double whole = next.used - last.used;
  double share = (t - last.t) / (next.t - last.t);
  if (growth && whole != 0 &&
      std::abs(*growth - share * whole) > kThresholds.material / 10 * next.used)
    share = std::clamp(*growth / whole, 0.0, 1.0);
  DomainPoint point = last;
  point.t = point.high_t = point.mean.t = t;
  point.used = point.low = point.high = point.mean.used =
      last.used + growth.value_or(share * whole);
  point.forecast.reset();
  point.refaulted = std::lerp(last.refaulted, next.refaulted, share);
  if (last.generation != next.generation || last.children != next.children) return point;
  for (const auto figure : {&Averages::workers, &Averages::copies})
    point.mean.*figure = std::lerp(last.mean.*figure, next.mean.*figure, share);
  for (const auto& [name, part] : kPartNames)
    point.parts.*part = std::lerp(last.parts.*part, next.parts.*part, share);
  return point;
}

}  // namespace

DomainTrack::DomainTrack(const SavedDomainHistory& saved, const DomainProcesses& processes)
    : sample_(saved.sample), began_(saved.job_began), phases_(saved.points.back().loaded) {
  for (const SavedDomainPoint& stored : saved.points) {
    DomainPoint p;
    pair_figures(p, stored, [](auto& to, const auto& from) { to = from; });
    // Version 1 stored no averages.
    if (p.mean.t == 0) p.mean = {p.t, p.used, p.parts.workers + p.parts.cow, p.parts.cow};
    history_.push(p);
  }
  phases_.update(sample_, processes);
}

SavedDomainHistory DomainTrack::saved() const {
  SavedDomainHistory saved{sample_, {}, began_};
  for (const DomainPoint& point : points())
    pair_figures(point, saved.points.emplace_back(), [](const auto& from, auto& to) { to = from; });
  return saved;
}

void DomainTrack::add(double t, const DomainSample& sample, const DomainProcesses& processes,
                      const std::function<void()>& after_skipped) {
  phase_ = phases_.update(sample, processes);
  if (phase_ != JobPhases::Phase::running) begin_job(t);
  DomainPoint point =
      measure(t, history_.empty() ? sample : sample_, sample, processes, phases_.loaded());
  if (!history_.empty()) {
    const DomainPoint last = history_.back();
    for (const SkippedSample& skipped : processes.skipped) {
      const auto read = skipped.growth.find({sample.kind, sample.id});
      std::optional<double> growth;
      if (read != skipped.growth.end() && !processes.are_one_job) growth = read->second;
      history_.push(point_between(last, point, skipped.t, growth));
      after_skipped();
    }
  }
  last_high_ = point.high;
  if (began_ == t) point.high = point.used;  // a peak before it says nothing about the new job
  history_.push(point);
  sample_ = sample;
}

}  // namespace oomcast
