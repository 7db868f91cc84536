// Where a process runs: its pod, container or Slurm step, read from its cgroup path.
#pragma once

#include <string_view>

#include "agent/model/state.h"

namespace oomcast {

// The ids of every cgroup that the snapshot names. Only paths that `known` lacks are parsed.
CgroupIdTable cgroup_ids_in(const Snapshot& snapshot, CgroupIdTable known = {});

// The labels, apart from the name, of a workload whose first process is this one.
Workload placement_of(const ProcessSample& process, const Snapshot& snapshot);

}  // namespace oomcast
