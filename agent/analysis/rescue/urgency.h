// How near a job is to its kill, as the rescues see it.
#pragma once

#include "agent/model/state.h"

namespace oomcast {

// The domain that is nearest to running out, without its forecast if that concerns only others.
// The state must have a domain.
DomainState nearest_limit(const NodeState& state);

// In seconds: 0 if the job is stuck at the limit, and infinite if no kill is foreseen.
double earliest_kill(const DomainState& domain);

// A rescue comes this share of the growth's age ahead of the kill, on top of the time that it
// takes. Higher is safer where the forecast is late, and disturbs more jobs whose growth was about
// to end.
inline constexpr double kRescueLeadShare = 0.05;

// Whether an alarm is on, and so little room is left that the kernel evicts the job's own code.
bool is_cramped(const DomainState& domain);

}  // namespace oomcast
