#include "agent/analysis/forecast/range.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

// How far the deadlines of the later half of the evidence lie from the present one, as the root
// mean square of the logarithm of their ratio. A sample with no estimate counts as a factor of 2.
double drift(double deadline, DomainPoints evidence) {
  const double worst = std::log(2.0);
  const DomainPoint& now = evidence.back();
  const DomainPoints recent = since(evidence, (evidence.front().t + now.t) / 2);
  double squares = 0;
  double weights = 0;
  for (const DomainPoint& point : recent.first(recent.size() - 1)) {
    const double ratio = point.forecast ? point.forecast->seconds / (deadline - point.t) : 0;
    const double error = ratio > 0 ? std::min(std::abs(std::log(ratio)), worst) : worst;
    squares += std::ldexp(error * error, point.level);
    weights += std::ldexp(1, point.level);
  }
  return weights > 0 ? std::sqrt(squares / weights) : worst;
}

}  // namespace

Countdown with_range(double seconds, DomainPoints evidence, double event_gap) {
  const double now = evidence.back().t;
  const double reach = seconds / std::max(now - evidence.front().t, 1e-3);
  const double error = std::hypot(kThresholds.least_error,
                                  kThresholds.drift_weight * drift(now + seconds, evidence));
  return {seconds, std::max(seconds * std::exp(-error) - event_gap / 2, 0.0),
          seconds * std::exp(error) * (1 + kThresholds.reach_error * reach) + event_gap / 2};
}

}  // namespace oomcast
