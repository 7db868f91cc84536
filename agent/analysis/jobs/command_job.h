// The job of `oomcast run` or `oomcast watch`, with the details that only its summary shows.
#pragma once

#include "agent/analysis/jobs/job.h"
#include "agent/analysis/rescue/history.h"

namespace oomcast {

class CommandJob {
 public:
  // Call the next two first.
  void add(const Snapshot& snapshot, const JobView& everyone, const NodeState& state,
           Inspections& inspections);
  void add_kill(const KillReport& kill, const SharedAssessment& basis);
  std::vector<RescueNews> add_rescues(const std::vector<Rescue>& reports);

  // `ending` is empty while the command runs, for a recording, and for a job that was attached to.
  [[nodiscard]] JobSummary summary(const std::optional<Ending>& ending) const;

  // Whether it was attached to, and a process still lives that none of its others has started.
  [[nodiscard]] bool goes_on() const { return !top_processes_.empty(); }

  [[nodiscard]] const Rescues& rescues() const { return rescues_.rescues(); }
  [[nodiscard]] const Job& job() const { return job_; }

 private:
  void follow_top_processes(const Snapshot& snapshot);
  void keep_processes(const Snapshot& snapshot, const NodeState& state);

  Job job_{true};
  RescueHistory rescues_;
  std::optional<int64_t> began_ns_;
  std::optional<double> age_at_attach_;  // in seconds
  double earlier_peak_ = 0;              // an estimate, for the time before that
  std::set<ProcessKey> top_processes_;
  NodeState state_;  // with all ended processes, and the domains before the job began to shut down
  std::vector<SharedAssessment> assessments_;  // of those domains
  std::vector<KillReport> kills_;
  std::vector<KillReport> other_kills_;
  std::optional<DomainState> crowded_;
  std::optional<Blame> blame_;
  int64_t sampled_max_rss_ = 0;
  int64_t most_file_ = 0;
  int samples_since_kill_ = 0;
  bool unfinished_ = false;  // another sample is due
};

}  // namespace oomcast
