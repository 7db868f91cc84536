// Readings of every process on the node, before the watch list selects among them.
#pragma once

#include <cstdint>
#include <vector>

#include "agent/base/error.h"
#include "agent/model/agent_stats.h"
#include "agent/model/snapshot.h"

namespace oomcast {

struct TaskReading {
  ProcessSample sample;  // without the facts that need procfs; `cgroup` may be empty in an event
  uint64_t exec_id = 0;  // changes at each exec
  int64_t code_bytes = 0;
  std::optional<int64_t> tlb_flushes;  // of its address space, where the kernel counts them
};

struct KernelReading {
  std::vector<TaskReading> events;  // fork, exec, rename and exit since the last reading, in order
  std::vector<TaskReading> table;   // every user process, read after the events
  std::vector<KillEvent> kills;
};

// The probes, or /proc where they cannot be loaded.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  virtual Result<KernelReading> read() = 0;

  // Sets the processes that get exact figures. `pids` is sorted.
  virtual void watch(const std::vector<int32_t>& pids) = 0;

  [[nodiscard]] virtual SourceHealth health() const = 0;

  // Readable when there is a kill, or many events, to drain. -1 if the source has no events.
  [[nodiscard]] virtual int event_fd() const { return -1; }

  // Queues those events for the next reading. Returns whether that reading should be taken now.
  virtual bool drain() { return false; }

  // The events that wait for the next reading. Null if the source does not see them all.
  [[nodiscard]] virtual const std::vector<TaskReading>* waiting_events() const { return nullptr; }

  [[nodiscard]] virtual int64_t map_bytes() const { return 0; }
  [[nodiscard]] virtual ProbeCost cost() const { return {}; }

  // Makes each privileged call once, to test the capabilities. Call before the first reading.
  virtual Result<> try_privileged_calls() { return {}; }
};

}  // namespace oomcast
