// Decides which processes are watched, and keeps what is known of each between samples.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <regex>
#include <set>
#include <vector>

#include "agent/base/log.h"
#include "agent/base/map_cursor.h"
#include "agent/sources/procfs/procfs.h"
#include "agent/sources/source.h"

namespace oomcast {

struct SlurmJobOfUser {
  std::string id;
  std::optional<uint32_t> uid;
};

struct WatchOptions {
  std::optional<std::regex> match;
  size_t max_processes = 16384;
  // With `below` or `running`, one job is watched: the processes that the next four select, and
  // their descendants, less those in `except` and theirs.
  int32_t below = 0;                        // its children
  std::set<int32_t> also_below;             // likewise
  std::set<int32_t> running;                // those that have these PIDs at the first sample
  std::optional<SlurmJobOfUser> slurm_job;  // those that Slurm has placed in it
  std::set<int32_t> except;
  // For the whole node: whether a cgroup is that of a limited pod or a Slurm job. If it is unset,
  // only frameworks and matches are watched.
  std::function<bool(const std::string&)> is_job;
  // If it is set, it names the users. For a Slurm job, that takes the place of its environment.
  std::function<std::string(uint32_t uid)> user_name;
  bool warns_of_access = true;  // once, if other users' processes cannot be read

  [[nodiscard]] bool is_one_job() const { return below != 0 || !running.empty(); }
};

// A process is watched if it has a framework mapped, if its name matches, if it is a large process
// of a job, or if its parent is watched.
class WatchList {
 public:
  WatchList(Procfs procfs, WatchOptions options)
      : procfs_(std::move(procfs)), options_(std::move(options)) {}

  // Fills snapshot.processes. The table lists every live process, so lost events hide only the
  // processes that both began and ended since the last call. An exec frees a process's heap, so
  // the snapshot gets an empty census of it, which replaces any earlier one.
  void update(const KernelReading& reading, Snapshot& snapshot);

  // Adds kills, with their victims' program facts. Of one job, only those of watched processes.
  void add_kills(std::vector<KillEvent> kills, Snapshot& snapshot) const;

  [[nodiscard]] bool knows(const ProcessKey& key) const {
    return entries_.contains(key) || ended_.contains(key);
  }
  [[nodiscard]] bool is_watched(const ProcessKey& key) const;
  WatchOptions& options() { return options_; }
  [[nodiscard]] std::vector<int32_t> live_pids() const;  // sorted

 private:
  struct Entry {
    TaskReading task;
    SlurmJob job;
    bool watched = false;
    bool matched = false;
    bool program_read = false;
    bool replaced = false;                        // by an exec, since the last snapshot
    int64_t listed_ns = 0;                        // when the table last had it
    int tables_missed = 0;                        // since then
    std::optional<std::string> step_daemons_job;  // as in SlurmClaim
    std::string hpc_job;  // as settled; the sample's facts keep what its environment says
    int64_t checked_code_bytes = 0;
    int64_t next_check_ns = 0;
  };

  using Entries = std::map<ProcessKey, Entry>;

  Entry& merge_reading(TaskReading task, MapCursor<Entries>& cursor);
  void detect_frameworks(Entry& entry, int64_t now_ns);
  [[nodiscard]] bool is_selected(const Entry& entry) const;
  [[nodiscard]] bool is_in_slurm_job(const Entry& entry) const;
  [[nodiscard]] bool is_placed(const Entry& entry) const;
  void fill_program(Entry& entry, const Entry* parent);
  void note_step_daemon(Entry& entry, const Entry& parent) const;
  [[nodiscard]] int64_t apply_cap(const std::vector<Entry*>& by_age) const;
  void add_watched(const std::vector<Entry*>& by_age, Snapshot& snapshot);

  Procfs procfs_;
  WatchOptions options_;
  Entries entries_;
  Entries ended_;                    // kept for three samples, to ignore late readings of them
  std::vector<ProcessKey> watched_;  // the live ones, sorted
  CgroupIdTable cgroup_ids_;         // of the watched processes
  bool has_sampled_ = false;
};

}  // namespace oomcast
