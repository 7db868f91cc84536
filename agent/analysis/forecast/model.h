// Fits a domain's history, and says when that fit reaches a limit.
#pragma once

#include <algorithm>
#include <optional>

#include "agent/analysis/forecast/components.h"
#include "agent/analysis/forecast/forecast.h"
#include "agent/analysis/forecast/peaks.h"
#include "agent/analysis/forecast/trend.h"

namespace oomcast {

// Memory as a floor that may grow, copy-on-write, and passing peaks on top of both.
struct Model {
  double now = 0;
  TrendFit floor;
  // The parts of the growth. Each has a rate of 0 if it does not grow.
  GrowthCurve leak;
  GrowthCurve buffer;
  GrowthCurve copies;
  double since = 0;  // when the growth that matters most began
  std::optional<Peaks> peaks;
  double creep = 0;  // the rate of a rise that is clear, but too small to count as growth
  double top = 0;    // what a peak would reach now

  [[nodiscard]] double rate() const { return leak.rate + buffer.rate + copies.rate; }
  // Small peaks do not hold up a kill for long, because the floor soon rises by as much.
  [[nodiscard]] double longest_wait() const {
    return peaks ? std::min(peaks->gap, (peaks->fall_back ? 1 : 2) * peaks->height / rate()) : 0;
  }
  [[nodiscard]] double top_in(double seconds) const {
    return top + leak.growth_in(seconds) + buffer.growth_in(seconds) + copies.growth_in(seconds);
  }
  // Empty unless the peaks reach `level` within `horizon` seconds.
  [[nodiscard]] std::optional<double> seconds_to(double level, double horizon) const;
};

// Changes smaller than this are no change.
double material_for(const DomainPoint& now);

Model model_of(const Components& parts, const Bounds& bounds);

}  // namespace oomcast
