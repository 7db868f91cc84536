// A kill that would come after the job's time limit is no kill.
#pragma once

#include "agent/analysis/forecast/forecast.h"
#include "agent/analysis/track/process_track.h"

namespace oomcast {

// Empty unless every one of the processes is in a job with a time limit that is still ahead.
std::optional<double> seconds_to_time_limit(const std::vector<Member>& members,
                                            const Snapshot& snapshot);

// The most that the domain will use by then.
double use_at_time_limit(double seconds_left, const Projection& projection);

}  // namespace oomcast
