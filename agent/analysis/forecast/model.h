// Memory as a floor that may grow, copy-on-write, and passing peaks on top of both.
#pragma once

#include <algorithm>
#include <optional>

#include "agent/analysis/forecast/peaks.h"
#include "agent/analysis/forecast/trend.h"
#include "agent/analysis/thresholds.h"
#include "agent/base/units.h"

namespace oomcast {

// Changes smaller than this are no change. Nearly empty domains have a least size for that.
inline double material_at(double used) {
  return std::max(kThresholds.material * used, kMiB);
}

// A sudden rise that will come again, as much larger as the job is older by then.
struct Surge {
  double start = 0;            // of the job
  double size_per_second = 0;  // of its age
};

struct Model {
  double now = 0;
  double top = 0;         // what a peak would reach now
  bool respawns = false;  // the workers are replaced each epoch
  // The parts of the growth. Each has a rate of 0 if it does not grow.
  GrowthCurve leak;
  GrowthCurve buffer;
  GrowthCurve copies;
  double creep = 0;  // the floor's rate if it clearly rises, even too little to count as growth
  std::optional<Peaks> peaks;
  std::optional<Surge> surge;

  [[nodiscard]] double rate() const { return leak.rate + buffer.rate + copies.rate; }
  [[nodiscard]] double top_in(double seconds) const {
    return top + leak.growth_in(seconds) + buffer.growth_in(seconds) + copies.growth_in(seconds);
  }
  // Small peaks do not hold up a kill for long, because the floor soon rises by as much.
  [[nodiscard]] double longest_wait() const {
    return peaks ? std::min(peaks->gap, (peaks->fall_back ? 1 : 2) * peaks->height / rate()) : 0;
  }
};

}  // namespace oomcast
