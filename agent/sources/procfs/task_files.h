// Reads and parses the files under /proc/PID.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/model/snapshot.h"

namespace oomcast {

struct TaskStat {
  std::string comm;
  char state = 0;
  int32_t parent_pid = 0;
  bool kernel_thread = false;
  bool forked = false;  // no exec since its fork
  bool exiting = false;
  int64_t minor_faults = 0;
  int64_t major_faults = 0;
  int32_t threads = 0;
  int64_t start_ticks = 0;  // since boot
  int64_t rss_pages = 0;
  uint64_t image = 0;  // a hash of addresses that exec changes; constant without ptrace access
};

struct TaskStatus {
  std::optional<ProcessMemory> memory;  // empty once it has released its address space
  std::optional<uint32_t> uid;          // the real one
  int64_t code_bytes = 0;
  uint64_t caught = 0;
  bool killed = false;  // SIGKILL has been sent to it

  [[nodiscard]] bool catches(int signal) const { return (caught >> (signal - 1) & 1) != 0; }
};

// Empty if the process has gone, or may not be read.
std::string proc_text(int32_t pid, const char* file);

// The value of a "name: value" line other than the first; empty if there is none. A process cannot
// forge such a line, since the kernel escapes a newline in its name.
std::string_view field_of(std::string_view text, std::string_view name);

std::optional<TaskStat> parse_stat(std::string_view text);
TaskStatus parse_status(std::string_view text);

// The path in /proc/PID/cgroup for the hierarchy that holds the memory controller.
std::string parse_memory_cgroup(std::string_view text);

struct AnonPages {
  int64_t all = 0;
  int64_t free = 0;      // given back with MADV_FREE, and not written since
  int64_t own_free = 0;  // the most of those that no other process may map
};

// From smaps_rollup.
std::optional<AnonPages> parse_anon_pages(std::string_view text);

// From smaps_rollup: anonymous memory that another process maps too.
std::optional<int64_t> parse_shared_anon(std::string_view text, int64_t rss_shmem);

}  // namespace oomcast
