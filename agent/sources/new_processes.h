// Tells between two samples whether a process needs one: it is watched, or may be about to be.
#pragma once

#include <map>
#include <span>

#include "agent/sources/watch_list.h"

namespace oomcast {

class NewProcesses {
 public:
  // Call at each sample, after the watch list's update.
  void note(const KernelReading& reading, const WatchList& watch_list, int64_t now_ns);

  // `events` are all since that sample.
  bool need_sample(std::span<const TaskReading> events, WatchList& watch_list, int64_t now_ns);

 private:
  std::map<int32_t, int64_t> unwatched_;  // the anonymous memory of each young one, by PID
  KeptFiles proc_{"/proc/"};
  int64_t last_watched_start_ns_ = 0;
};

}  // namespace oomcast
