// Tells a job that is stuck at its limit without being killed.
#pragma once

#include "agent/analysis/track/domain_point.h"

namespace oomcast {

// Full, and for some time: throttled, frozen, or rereading more each second than it can cache.
bool is_thrashing(DomainPoints points, const DomainSample& sample);

// Whether a cgroup is nearly full once the pages that wait to be written are counted.
bool is_short_of_clean_pages(const DomainSample& sample);

}  // namespace oomcast
