// One domain over time: its history, and the latest forecast, alarm and diagnosis.
#pragma once

#include <optional>

#include "agent/analysis/findings/diagnosis.h"
#include "agent/analysis/findings/episode.h"
#include "agent/analysis/judge/outlook.h"
#include "agent/analysis/track/history.h"
#include "agent/analysis/track/job_phases.h"

namespace oomcast {

class DomainTrack {
 public:
  DomainTrack() = default;
  // Draws the conclusions from `saved` again. It must have a point.
  DomainTrack(const SavedDomainHistory& saved, const DomainProcesses& processes);
  [[nodiscard]] SavedDomainHistory saved() const;

  // Adds a sample and forecasts the domain on its own.
  const DomainState& add(double t, const DomainSample& sample, const DomainProcesses& processes);

  // Decides on the alarm and the diagnosis. `shielded`: a tighter limit stops the growth first.
  const DomainState& conclude(const DomainProcesses& processes, bool shielded);

  // Keeps `state`, with what the other domains add to it, as what was said at the last sample.
  void publish(const DomainState& state) { state_ = state; }

  // After a kill, what went before says nothing about the survivors.
  void note_kill(double t) { begin_job(t); }

  [[nodiscard]] DomainPoints points() const { return history_.points(); }
  [[nodiscard]] const DomainState& state() const { return state_; }
  [[nodiscard]] std::optional<double> alarm_since() const { return alarm_.alarm_since(); }

 private:
  void begin_job(double t);
  void forecast(const DomainProcesses& processes);
  Diagnosis hold_through_drop(Diagnosis fresh);

  History<DomainPoint, 64> history_;
  double began_ = 0;  // points before this belong to another job, or to this one's imports
  JobPhases phases_;
  JobPhases::Phase phase_ = JobPhases::Phase::running;
  Projector projector_;
  Projection projection_;
  OutlookJudge alarm_;
  std::optional<Episode> episode_;
  DiagnosisMemory diagnosed_;
  std::optional<Diagnosis> alarmed_for_;  // the latest that found growth, during an alarm
  DomainState state_;
};

}  // namespace oomcast
