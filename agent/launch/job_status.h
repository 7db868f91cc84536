// The file in memory through which `run` and the Python module in its job talk. It begins with the
// status, as JSON, and the job appends its reports. The supervisor holds it open, so the job finds
// it through /proc and inherits nothing.
#pragma once

#include <sys/types.h>

#include "agent/base/file.h"
#include "agent/model/job_summary.h"

namespace oomcast {

// Call in the supervisor, before the watcher is forked.
Fd open_status_file();

class StatusFile {
 public:
  struct Reports {
    std::vector<Rescue> rescues;   // their times are in seconds of CLOCK_MONOTONIC
    std::vector<int32_t> workers;  // that have been started, and that their loader can replace
  };

  explicit StatusFile(int fd) : fd_(fd) {}

  [[nodiscard]] bool exists() const { return fd_ >= 0; }

  void write(const JobStatus& status) const;

  // Those since the last call.
  Reports read();

 private:
  int fd_;
  off_t bytes_read_ = 0;
};

}  // namespace oomcast
