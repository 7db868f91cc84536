// The process table from /proc, for where the probes cannot be loaded. It needs no privileges.
#pragma once

#include <list>
#include <map>
#include <set>

#include "agent/sources/procfs/cow_estimate.h"
#include "agent/sources/procfs/smaps_budget.h"
#include "agent/sources/procfs/task_files.h"
#include "agent/sources/source.h"

namespace oomcast {

// The anonymous bytes that a process still shares. Slow: see SmapsBudget.
std::optional<int64_t> shared_anon_of(const ProcessSample& sample);

class PolledTable : public Source {
 public:
  // `why` is the reason that the probes are not used.
  explicit PolledTable(std::string why, bool estimates_cow = true);

  // Its events are the processes that have exited since the last reading. It reports no kills.
  Result<KernelReading> read() override;
  void watch(const std::vector<int32_t>& pids) override { watched_ = {pids.begin(), pids.end()}; }
  [[nodiscard]] SourceHealth health() const override;

 private:
  // Forks of one parent that are alike, as the workers of one DataLoader are. The latest
  // measurement of one stands for all.
  struct ForkGroup {
    bool workers = false;
    int64_t start_ns = 0;
    std::optional<CowEstimate::FaultMix> mix;
    double due = 0;
    int64_t used_in = 0;  // the number of a reading
  };

  struct Task {
    TaskReading reading;
    TaskStat stat;
    bool is_new = true;
    std::optional<CowEstimate> cow;
    std::list<ForkGroup> forks;
  };

  std::optional<Task> read_task(int32_t pid, const TaskStat& stat);
  static bool read_details(Task& task);
  void link_to_parent(Task& task, std::map<int32_t, Task>& tasks) const;
  ForkGroup& group_of(const ProcessSample& fork, std::list<ForkGroup>& groups) const;
  void measure(const ProcessSample& sample, CowEstimate& cow, ForkGroup& group, double now);
  void estimate_copies(double now);

  std::string why_;
  bool estimates_cow_;
  int64_t ns_per_tick_;
  int64_t suspended_ns_;  // included in start times, but not in the monotonic clock
  std::map<int32_t, Task> tasks_;
  std::map<int32_t, uint64_t> kernel_threads_;  // their inode numbers, which a reused PID changes
  std::set<int32_t> watched_;
  int64_t readings_ = 0;
  SmapsBudget smaps_budget_;
};

}  // namespace oomcast
