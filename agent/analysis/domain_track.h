// One domain over time: its history, and the latest forecast and diagnosis.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "agent/analysis/domain_point.h"
#include "agent/analysis/forecast.h"
#include "agent/analysis/history.h"
#include "agent/analysis/process_track.h"

namespace oomcast {

class DomainTrack {
 public:
  // Adds a sample and analyses the domain on its own.
  const DomainState& add(double t, const DomainSample& sample, const Occupants& occupants);

  // Keeps `state`, which may have been overruled by a tighter domain, as what was said at `t`.
  void publish(const DomainState& state);

  // After a kill, what went before says nothing about the survivors.
  void note_kill(double t) { began_ = std::max(began_, t); }

  [[nodiscard]] DomainPoints points() const { return history_.points(); }
  [[nodiscard]] const DomainState& state() const { return state_; }
  [[nodiscard]] std::optional<double> warned_since() const { return warned_since_; }

  OOMCAST_FIELDS(history_, state_, began_, warned_since_, past_startup_, episode_, foreseen_at_,
                 youngest_ns_, workers_ready_)

 private:
  // A spell of growth worth explaining. It is remembered for a while after the growth stops.
  struct Episode {
    double from = 0;
    double until = 0;
    double base = 0;
    double top = 0;

    OOMCAST_FIELDS(from, until, base, top)
  };

  void note_startup(double t, const Occupants& occupants);
  void steady(Outlook& outlook);
  [[nodiscard]] bool keeps_counting(const Outlook& outlook, const Countdown& last,
                                    double stood_since, double passed) const;
  void follow_episode(const Outlook& outlook, DomainPoints points);

  History<DomainPoint, 64> history_;
  DomainState state_;
  double began_ = 0;  // points before this are no evidence
  std::optional<double> warned_since_;
  bool past_startup_ = false;
  bool workers_ready_ = false;
  std::optional<Episode> episode_;
  double foreseen_at_ = 0;           // when the evidence last gave a forecast
  int64_t youngest_ns_ = INT64_MAX;  // the start of the newest process at the last sample
};

}  // namespace oomcast
