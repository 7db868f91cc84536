// One domain over time, or one job's own memory.
#pragma once

#include <functional>

#include "agent/analysis/track/domain_point.h"
#include "agent/analysis/track/job_phases.h"

namespace oomcast {

class DomainTrack {
 public:
  DomainTrack() = default;
  // `saved` must have a point.
  DomainTrack(const SavedDomainHistory& saved, const DomainProcesses& processes);
  [[nodiscard]] SavedDomainHistory saved() const;

  // Adds a point for each skipped sample first, and calls `after_skipped` after each of those.
  void add(
      double t, const DomainSample& sample, const DomainProcesses& processes,
      const std::function<void()>& after_skipped = [] {});

  // What went before time `t` says nothing about what follows.
  void begin_job(double t) { began_ = std::max(began_, t); }

  // Keeps the estimate that was given at the last sample, since later ranges depend on it.
  void note_estimate(const std::optional<Countdown>& kill) { history_.back().forecast = kill; }

  [[nodiscard]] const DomainSample& sample() const { return sample_; }
  [[nodiscard]] DomainPoints points() const { return history_.points(); }
  [[nodiscard]] DomainPoints points_of_job() const { return since(points(), began_); }
  // The highest use since the sample before.
  [[nodiscard]] double last_high() const { return last_high_; }
  [[nodiscard]] double job_began() const { return began_; }
  [[nodiscard]] bool is_starting() const { return phase_ == JobPhases::Phase::importing; }

 private:
  History<DomainPoint, 64> history_;
  DomainSample sample_;
  double last_high_ = 0;
  double began_ = 0;  // points before this belong to another job, or to this one's imports
  JobPhases phases_;
  JobPhases::Phase phase_ = JobPhases::Phase::running;
};

}  // namespace oomcast
