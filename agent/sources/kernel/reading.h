// What the kernel says about every process on the node, before any is picked for watching.
#pragma once

#include <cstdint>
#include <vector>

#include "agent/model/snapshot.h"

namespace oomcast {

struct TaskReading {
  ProcessSample sample;  // without the facts that need procfs; `cgroup` may be empty in an event
  uint64_t exec_id = 0;  // changes at each exec
  int64_t code_bytes = 0;
  int32_t threads = 0;
};

struct KernelReading {
  std::vector<TaskReading> events;  // fork, exec, rename and exit since the last reading, in order
  std::vector<TaskReading> table;   // every user process, read after the events
  std::vector<KillEvent> kills;
};

}  // namespace oomcast
