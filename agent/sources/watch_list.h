// Decides which processes are watched, and keeps what is known of each between samples.
#pragma once

#include <map>
#include <optional>
#include <regex>
#include <set>
#include <vector>

#include "agent/base/log.h"
#include "agent/sources/kernel/reading.h"
#include "agent/sources/procfs/procfs.h"

namespace oomcast {

struct WatchOptions {
  std::optional<std::regex> match;
  size_t max_processes = 16384;
};

// A process is watched if it has libtorch mapped, if its name matches, or if its parent is watched.
class WatchList {
 public:
  WatchList(Procfs procfs, WatchOptions options)
      : procfs_(std::move(procfs)), options_(std::move(options)) {}

  // Fills snapshot.processes and snapshot.kills. The table is the truth, so lost events cost
  // only the processes that both began and ended since the last call.
  void update(KernelReading& reading, Snapshot& snapshot);

  [[nodiscard]] bool is_watched(const ProcessKey& key) const;
  [[nodiscard]] std::set<int32_t> live_pids() const;

 private:
  struct Entry {
    TaskReading task;
    bool watched = false;
    bool matched = false;
    bool program_read = false;
    int64_t listed_ns = 0;  // when the table last had it
    int missed = 0;         // tables since then
    int64_t checked_code_bytes = 0;
    int64_t next_check_ns = 0;
  };

  Entry& absorb(const TaskReading& task);
  void look_for_torch(Entry& entry, int64_t now_ns);
  void describe(Entry& entry, const Entry* parent);

  Procfs procfs_;
  WatchOptions options_;
  std::map<ProcessKey, Entry> entries_;
  std::map<ProcessKey, int> ended_;  // -> samples left in which late news of it is ignored
  bool warned_of_access_ = false;
};

}  // namespace oomcast
