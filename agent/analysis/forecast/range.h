// The range around an estimate, from how well the same job's earlier estimates have held.
#pragma once

#include "agent/analysis/track/domain_point.h"

namespace oomcast {

// `evidence` holds the points that the estimate rests on. The kill can move by `event_gap` seconds
// as a whole, if it comes at one of a series of peaks.
Countdown with_range(double seconds, DomainPoints evidence, double event_gap);

}  // namespace oomcast
