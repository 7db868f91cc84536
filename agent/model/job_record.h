// What one job used on this node, and what is concluded about it.
#pragma once

#include <memory>
#include <vector>

#include "agent/model/diagnosis.h"

namespace oomcast {

// `growing`: when it ended, it was heading for a limit, stuck at one, or leaking steadily.
enum class JobVerdict : uint8_t { healthy, growing, killed, last = killed };
constexpr std::string_view name_of(JobVerdict verdict) {
  return nth(verdict, "healthy", "growing", "killed");
}

// What the size to ask for is good for, or why there is none.
enum class Sizing : uint8_t {
  any_run,      // without a size: more is needed, and how much is not known
  this_long,    // the job was still growing
  this_far,     // the job failed, and may have needed more later
  time_limit,   // it lasts until the job's time limit
  no_end,       // from here on there is no size; the growth showed no end
  over_node,    // the job needs more than the node has
  crowded_out,  // other processes took the memory
  more_shm,     // /dev/shm ran out
  last = more_shm
};
constexpr std::string_view name_of(Sizing sizing) {
  return nth(sizing, "any_run", "this_long", "this_far", "time_limit", "no_end", "over_node",
             "crowded_out", "more_shm");
}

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
  Sizing sizing = Sizing::any_run;
};

using JobRecords = std::shared_ptr<const std::vector<JobRecord>>;

struct SavedJobs {
  std::vector<JobRecord> finished;  // oldest first
  std::vector<JobRecord> running;
};

}  // namespace oomcast
