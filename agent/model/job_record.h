// What one job used on this node, as `oomcast jobs` lists it.
#pragma once

#include <memory>

#include "agent/model/job_summary.h"

namespace oomcast {

// A Slurm job with all its steps, a pod's container, or else one workload.
struct JobRecord {
  Workload workload;  // the largest of its workloads, without a step
  std::string user;   // these two are Slurm's
  std::string account;
  std::string owner;  // of its pod: "Job/bert"
  int64_t began_unix_ns = 0;
  int64_t ended_unix_ns = 0;  // when it was last seen
  double peak = 0;            // of unreclaimable memory
  bool peak_from_cgroup = false;
  double summed_rss = 0;
  int64_t limit = 0;  // 0 if it had none
  JobVerdict verdict = JobVerdict::healthy;
  std::optional<Killer> killer;
  Cause cause = Cause::none;  // this and the next two are unset for a healthy job
  double bytes_per_second = 0;
  std::string holder;
  std::optional<double> ask_for;  // empty where no limit would do
  double slurm_peak = 0;          // by Slurm's own measure, where it kills by that
  uint64_t limit_id = 0;          // DomainSample::id of its limit
  int64_t oldest_start_ns = 0;    // of its processes when it was last seen
  std::optional<uint32_t> uid;    // of its largest process
};

using JobRecords = std::shared_ptr<const std::vector<JobRecord>>;

struct SavedJobs {
  std::vector<JobRecord> finished;  // oldest first
  std::vector<JobRecord> running;
};

}  // namespace oomcast
