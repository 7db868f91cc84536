// Who the kernel will pick.
#pragma once

#include <optional>

#include "agent/analysis/track/process_track.h"

namespace oomcast {

// The process with the highest badness when the domain runs out; with no kill forecast, right now.
// Growth is measured from time `since`. Empty for /dev/shm, which fails writes and kills no one.
std::optional<ProcessRef> likely_victim(const DomainSample& domain, const Forecast& forecast,
                                        const DomainProcesses& occupants, double since);

}  // namespace oomcast
