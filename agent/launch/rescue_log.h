// What became of each request to save, from what the job reports and what oomcast has sent it.
#pragma once

#include <sys/types.h>

#include "agent/launch/job_status.h"
#include "agent/model/job_summary.h"

namespace oomcast {

class RescueLog {
 public:
  // `status_fd` is from open_status_file().
  explicit RescueLog(int status_fd);

  void note_request();
  void note_told(std::string how);

  // Takes the job's new reports, and returns whether there were any. A report is the
  // state's name, the step, the path and the detail, each followed by a NUL.
  bool read_reports();

  [[nodiscard]] const std::vector<Rescue>& rescues() const { return rescues_; }

 private:
  void add(Rescue rescue);

  int fd_;
  int64_t began_ns_;
  off_t read_up_to_ = kStatusBytes;
  std::vector<Rescue> rescues_;
};

}  // namespace oomcast
