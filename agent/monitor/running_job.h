// Finds the processes of a job that is running, from one of them or from its Slurm job's id.
#pragma once

#include "agent/model/state.h"
#include "agent/sources/watch_list.h"

namespace oomcast {

struct JobQuery {
  std::vector<std::string> ids;  // several must be processes of one job
  bool is_pid = false;           // without one of these two, it is whichever exists
  bool is_slurm_job = false;
};

// Whether it is written as a PID, a Slurm job's id, or that of an array's task, such as 5120_3.
bool is_job_id(std::string_view text);

struct RunningJob {
  std::vector<ProcessState> processes;      // oldest first; never empty
  std::optional<SlurmJobOfUser> slurm_job;  // if it was asked for by that; later steps belong to it
  int64_t found_ns = 0;

  // Whether a later sample of these PIDs is still of this job.
  [[nodiscard]] bool is_in(const NodeState& state) const;
};

// Fails for a job that is not the caller's, unless the caller may read other users' processes.
Result<RunningJob> find_running_job(const JobQuery& query);

// What one sample from /proc shows, without this process. With `all_jobs`, as in SamplerOptions.
Result<std::vector<ProcessState>> list_processes(WatchOptions watch, bool all_jobs = false);

// The processes in `listed` that are in the same workload as `pid`. Empty if that is not listed.
std::vector<ProcessState> workload_of(int32_t pid, std::vector<ProcessState> listed);

std::vector<int32_t> pids_of(const std::vector<ProcessState>& processes);

}  // namespace oomcast
