// A period of growth large enough to diagnose. It is kept for a while after the growth stops.
#pragma once

#include <optional>

#include "agent/analysis/forecast/forecast.h"

namespace oomcast {

struct Episode {
  double from = 0;   // the start of the part to diagnose, which is all of it once it has stopped
  double first = 0;  // the start of the growth, before any slowdown
  double until = 0;
  double base = 0;
  double top = 0;
};

// An episode from before the end of start-up is over.
std::optional<Episode> next_episode(const std::optional<Episode>& last,
                                    const Projection& projection, const Forecast& forecast,
                                    DomainPoints points, bool thrashing);

}  // namespace oomcast
