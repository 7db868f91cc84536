// Turns one sample of a domain and its processes into the figures that the forecast works on.
#pragma once

#include "agent/analysis/track/domain_point.h"
#include "agent/analysis/track/process_track.h"

namespace oomcast {

// `loaded` is Averages::loaded.
DomainPoint measure(double t, const DomainSample& sample, const DomainProcesses& processes,
                    double loaded);

}  // namespace oomcast
