// A period of growth large enough to diagnose. It is kept for a while after the growth stops.
#pragma once

#include <optional>

#include "agent/analysis/forecast/forecast.h"
#include "agent/analysis/track/process_track.h"

namespace oomcast {

// A domain at one sample, as far as it is known before anything is found.
struct Scene {
  const DomainSample& sample;
  DomainPoints points;  // since the job began
  const DomainProcesses& occupants;
  const Projection& projection;
  const Forecast& forecast;
  bool thrashing = false;
  bool one_workload = false;
};

// Whether memory has gained a notable amount at an even pace. Start-up alone, one jump, and a gap
// in the samples all tilt a fitted line, but leave a third of the time without a gain.
bool grows_steadily(const Scene& scene);

struct Episode {
  double from = 0;   // the start of the part to diagnose, which is all of it once it has stopped
  double first = 0;  // the start of the growth, before any slowdown
  double until = 0;
  double base = 0;
  double top = 0;
};

// An episode from before the end of start-up is over.
std::optional<Episode> next_episode(const std::optional<Episode>& last, const Scene& scene);

}  // namespace oomcast
