// Sets a projection against a limit: the time left, the outlook and the alarm. The log, Events,
// saving, stack capture and the Prometheus rules all follow this one policy.
#pragma once

#include <limits>
#include <optional>

#include "agent/analysis/forecast/forecast.h"

namespace oomcast {

// A growth for which a kill was foreseen.
struct EarlierGrowth {
  double bytes_per_second = 0;  // on average
  double seconds = 0;           // for which it went on
  double until = 0;
};

// What bears on a domain's outlook besides its projection.
struct Circumstances {
  const DomainSample& sample;
  bool starting = false;  // the job is still loading its libraries
  bool thrashing = false;
  bool shielded = false;                 // a tighter limit stops the growth first
  std::optional<double> seconds_left;    // until the job's time limit
  std::optional<EarlierGrowth> earlier;  // that a rescue has just ended
};

// Whether use has moved so little that no fit to `evidence` could give an estimate, even at twice
// the pace. That is far cheaper to find out than the fit.
bool is_out_of_reach(DomainPoints evidence);

class OutlookJudge {
 public:
  explicit OutlookJudge(std::optional<double> alarm_since = std::nullopt) : since_(alarm_since) {}

  // Call once a sample, with the history since the job began. The result has no victim.
  Forecast judge(DomainPoints job, const Projection& projection, const Circumstances& now);

  // When the present, unbroken alarm began.
  [[nodiscard]] std::optional<double> alarm_since() const { return since_; }

 private:
  std::optional<double> since_;
  int64_t limit_ = 0;  // at the sample before, if it is one that can be resized
  double resized_at_ = std::numeric_limits<double>::lowest();
};

}  // namespace oomcast
