// The process that watches the command of `oomcast run`, and tells the supervisor whether to start
// it again.
#pragma once

#include "agent/launch/job_watch.h"
#include "agent/launch/supervisor.h"

namespace oomcast {

// `cgroup` is where the command will run. Unless `enforced`, the memory limit is advisory: it is
// used for the forecast only. `status_fd` is from open_status_file().
void watch_command_of_run(const JobOptions& options, const std::string& cgroup, bool enforced,
                          int status_fd, const SupervisorLink& link);

}  // namespace oomcast
