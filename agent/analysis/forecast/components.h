// Splits a domain's history into the parts that follow different laws.
//
// Workers that are replaced each epoch give their memory back, so it is a passing peak on a floor
// of all else. Workers that stay are part of the floor, apart from their copy-on-write, which
// slows down and is bounded by what they share. Fork and exit events tell the two cases apart.
#pragma once

#include "agent/analysis/track/domain_point.h"
#include "agent/analysis/track/statistics.h"

namespace oomcast {

struct Components {
  DomainPoints points;  // since start-up ended
  Curve floor;          // without its spikes
  Curve copies;         // of workers that stay, since they started
  double epoch = 0;     // the longest life of a generation, if workers are replaced

  // `job` is the history since the job began. It must not be empty.
  Components(DomainPoints job, double material);

  // What is taken out of `point` before peaks are looked for.
  [[nodiscard]] double smooth_part(const DomainPoint& point) const;
};

}  // namespace oomcast
