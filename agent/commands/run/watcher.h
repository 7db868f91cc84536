// The process that samples, warns and sums up for `oomcast run`.
#pragma once

#include "agent/commands/run/options.h"
#include "agent/commands/run/supervisor.h"

namespace oomcast {

// `cgroup` is where the command will run. Unless `enforced`, a memory limit is only forecast
// against.
void watch_job(const RunOptions& options, const std::string& cgroup, bool enforced,
               const Leash& leash);

}  // namespace oomcast
