// How near a job is to its kill, as the rescues see it.
#pragma once

#include "agent/model/state.h"

namespace oomcast {

// The domain that is nearest to running out, without its forecast if that concerns only others.
// The state must have a domain.
DomainState nearest_limit(const NodeState& state);

// In seconds: 0 if the job is stuck at the limit, and infinite if no kill is foreseen.
double earliest_kill(const DomainState& domain);

// Whether an alarm is on, and a rescue that takes `seconds` can wait no longer. It is also left
// `share` of the time for which the growth has been seen.
bool is_last_moment(const DomainState& domain, double seconds, double share);

}  // namespace oomcast
