// The status that the Python module reads from inside the job. It is JSON in a file in memory,
// which the supervisor holds open, so the job finds it through /proc and inherits nothing.
// The job appends reports of its saves to the same file.
#pragma once

#include <chrono>

#include "agent/base/file.h"
#include "agent/model/state.h"

namespace oomcast {

// Every status has this size, so it is never seen cut short. The job's reports follow it.
inline constexpr size_t kStatusBytes = 1024;

// Call in the supervisor, before the watcher is forked.
Fd open_status_file();

class JobStatusWriter {
 public:
  JobStatusWriter(int fd, std::chrono::nanoseconds interval, std::chrono::nanoseconds save_before)
      : fd_(fd), interval_(interval), save_before_(save_before) {}

  // Returns whether this status has a new request to save.
  bool write(const NodeState& state);

 private:
  int fd_;
  std::chrono::nanoseconds interval_;
  std::chrono::nanoseconds save_before_;
  int stage_ = 0;  // of the present alarm: 1 once it is raised, and 2 within --save-before
  int64_t save_requests_ = 0;
};

}  // namespace oomcast
