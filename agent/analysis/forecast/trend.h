// The smooth course of one part of memory: steady, or slowing.
#pragma once

#include <limits>

#include "agent/analysis/track/statistics.h"

namespace oomcast {

// Memory is a straight line in "progress", a time that runs ever more slowly if growth slows.
// Progress is 0 now, and advances there at the speed of time.
struct GrowthCurve {
  double now = 0;
  double level = 0;
  double rate = 0;      // now, in bytes a second
  double decay = 0;     // the rate falls by e in 1/decay seconds, as copy-on-write does
  double exponent = 0;  // or it falls as this power of the age
  double age = 1;
  double bound = std::numeric_limits<double>::infinity();  // the most that it can still grow

  [[nodiscard]] double progress(double t) const;
  [[nodiscard]] double at(double t) const { return level + rate * progress(t); }
  // `seconds` may be infinite.
  [[nodiscard]] double growth_in(double seconds) const;
};

struct TrendFit {
  GrowthCurve curve;
  double scatter = 0;
  double rise = 0;        // over the part that was fitted; 0 unless it stands clear of the scatter
  double since = 0;       // when the rate last changed
  double holds_from = 0;  // the curve describes the times after this
};

// For memory in general, which grows steadily unless it clearly slows.
TrendFit fit_floor(Dots floor, double material);

// For copy-on-write: random reads copy a fixed pool of pages ever more slowly, and reads in order
// copy it at a steady rate.
TrendFit fit_copies(Dots copies, double material);

// Whether the curve has gone unusually long without a new high.
bool is_paused(Dots curve);

}  // namespace oomcast
