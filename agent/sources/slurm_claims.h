// Decides which Slurm job each process is in. Any process can set SLURM_JOB_ID, so the variable
// counts only where neither the process's cgroup, nor its slurmstepd, nor its user contradicts it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "agent/model/snapshot.h"

namespace oomcast {

struct SlurmClaim {
  const ProcessSample* process = nullptr;  // its facts hold what its environment says
  const CgroupIds* cgroup = nullptr;
  // Set if it descends from a slurmstepd of root's: that one's job, or "" if that is not known.
  std::optional<std::string> step_daemons_job;
};

// The job of each process, or "" for none. `claims` are oldest first. On a node where slurmd runs,
// every job is in Slurm's cgroups or below a slurmstepd, so the variable alone does not count.
std::vector<std::string> settle_slurm_jobs(std::span<const SlurmClaim> claims, bool slurmd_runs);

// "5120" from slurmstepd's command line, which is "slurmstepd: [5120.batch]". Else "".
std::string job_in_step_title(std::string_view title);

}  // namespace oomcast
