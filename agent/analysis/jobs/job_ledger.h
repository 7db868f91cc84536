// Follows every job of a node to its end, and keeps a record of the newest ones.
#pragma once

#include "agent/analysis/jobs/job.h"

namespace oomcast {

class JobLedger {
 public:
  JobLedger(SavedJobs saved, size_t most_finished);

  // `everyone` is all that is watched. Call add_kill() first.
  void add(const Snapshot& snapshot, const JobView& everyone, Inspections& inspections);
  void add_kill(const KillReport& kill, const SharedAssessment& basis);

  // Rises whenever the list of finished jobs changes.
  [[nodiscard]] int64_t changes() const { return changes_; }
  [[nodiscard]] const std::vector<JobRecord>& finished() const { return finished_; }
  [[nodiscard]] std::vector<JobRecord> running() const;

 private:
  void join_earlier_part(Job& job);
  void list_as_finished(const JobRecord& record);

  size_t most_finished_;
  int64_t changes_ = 0;
  std::vector<JobRecord> finished_;
  std::vector<JobRecord> restored_;  // were running when the agent stopped; until the first sample
  std::map<Workload, Job> running_;  // by job_of()
  std::deque<Job> just_ended_;       // a kill can be reported a few samples after its job has ended
};

}  // namespace oomcast
