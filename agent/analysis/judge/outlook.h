// Decides when people are told. The log, Events, saving, stack capture and the Prometheus rules all
// follow this one policy.
#pragma once

#include <optional>

#include "agent/analysis/forecast/forecast.h"

namespace oomcast {

// What bears on a domain's outlook besides its projection.
struct Circumstances {
  const DomainSample& sample;
  bool starting = false;  // the job is still loading its libraries
  bool thrashing = false;
  bool shielded = false;               // a tighter limit stops the growth first
  std::optional<double> seconds_left;  // until the job's time limit
};

class OutlookJudge {
 public:
  explicit OutlookJudge(std::optional<double> since = std::nullopt) : since_(since) {}

  // Call once a sample, with the history since the job began. The result has no victim.
  Forecast judge(DomainPoints job, Projection projection, const Circumstances& now);

  // When the present, unbroken alarm began.
  [[nodiscard]] std::optional<double> alarm_since() const { return since_; }

 private:
  // What held when the job was last shown to fit.
  struct AllClear {
    double capacity = 0;
    double below = 0;  // memory above this is new growth
  };

  void update(DomainPoints job, bool thrashing, Projection& projection);
  bool is_due(double now, const Projection& projection);
  void hold_all_clear(DomainPoints job, Projection& projection);

  std::optional<double> since_;
  std::optional<AllClear> all_clear_;
  int near_samples_ = 0;
};

}  // namespace oomcast
