// The flags that `run` and `watch` share.
#pragma once

#include "agent/cli/flags/flags.h"
#include "agent/launch/job_watch.h"

namespace oomcast {

std::vector<Flag> with_job_flags(std::vector<Flag> flags, JobOptions& options);

// Once the flags are read: sets up the log, and completes the options from the environment.
void begin_job_command(JobOptions& options);

}  // namespace oomcast
