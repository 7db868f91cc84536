// Where Slurm's OverMemoryKill is on, each job is a domain, with Slurm's own measure of its memory.
#pragma once

#include <future>

#include "agent/sources/killers/cgroup_files.h"
#include "agent/sources/killers/settings.h"
#include "agent/sources/source.h"

namespace oomcast {

// How jobacct_gather/cgroup reads one task's cgroup.
struct TaskAccounting {
  bool v2 = true;
  int32_t release = 0;  // as parse_release() gives it
  bool no_file_cache = false;
  bool limited = false;  // the kernel takes the cache back before it can pass the job's --mem
};

// Adds what Slurm counts of a task's memory.stat to its job. File pages go to `locked`.
void add_task(DomainSample& job, const Counters& stat, const TaskAccounting& accounting);

class SlurmLimits {
 public:
  // Adds the domains. `unwatched` are the node's other processes.
  void add_to(Snapshot& snapshot, const std::vector<const ProcessSample*>& unwatched);

 private:
  int64_t memory_of(uint64_t job);
  bool add_tasks(DomainSample& job, const Snapshot& snapshot,
                 const std::vector<const ProcessSample*>& unwatched) const;

  CgroupFiles cgroups_;
  std::shared_future<int64_t> release_;  // asked for once, where the measure depends on it
  std::map<uint64_t, std::shared_future<int64_t>> asked_;  // of the controller, once for each job
  std::optional<SlurmMeasure> measure_;
  std::optional<int64_t> read_ns_;  // when slurm.conf was
};

}  // namespace oomcast
