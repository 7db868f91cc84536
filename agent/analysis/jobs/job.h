// One job, from its first process to its record.
#pragma once

#include <deque>

#include "agent/analysis/domain.h"
#include "agent/analysis/judge/verdict.h"

namespace oomcast {

// One job's part of a sample.
struct JobView {
  DomainProcesses processes;           // with no neighbours
  std::vector<const Domain*> domains;  // that hold any of them
};

bool holds_all(const DomainSample& domain, const DomainProcesses& processes);

class Job {
 public:
  // `whole_command`: all that is watched is this job.
  explicit Job(bool whole_command = false) : whole_command_(whole_command) {}

  void add(const Snapshot& snapshot, const JobView& view, Inspections& inspections);

  // Whether it is one of the job's processes that was killed.
  [[nodiscard]] bool is_victim_of(const KillReport& kill) const;
  void add_kill(const KillReport& kill, SharedAssessment basis);

  // Call before the sample in which a rescue frees the job's memory. Unless oomcast has asked for
  // something, or an alarm is on, the job restarts for reasons of its own.
  void note_rescue(bool was_asked);

  // Joins the record of an earlier part of the same job.
  void continue_from(const JobRecord& earlier);

  // Whether the growth of a domain that holds the job is someone else's.
  [[nodiscard]] bool is_filled_by_others(const Assessment& known) const;

  [[nodiscard]] bool is_shutting_down() const { return shutting_down_; }
  [[nodiscard]] const Domain& own_memory() const { return own_memory_; }
  [[nodiscard]] const JobRecord& measured() const { return facts_.measured; }
  [[nodiscard]] JobFacts facts() const;

 private:
  void add_names(const Snapshot& snapshot, const DomainProcesses& processes);
  const Domain* find_own_limit(const Snapshot& snapshot, const JobView& view);
  double add_peak(const JobView& view, const Domain* own_limit);
  void explain_rescues_by(Condition at_risk);
  [[nodiscard]] bool is_own(const Workload& workload) const;
  Condition condition_of(const JobView& view, const Domain* own_limit, Inspections& inspections);

  bool whole_command_;
  JobFacts facts_;
  Condition last_at_risk_;  // since the last rescue
  double rescued_at_ = 0;
  Domain own_memory_;
  RunSplitter runs_;
  std::set<uint64_t> used_before_;  // cgroups that held much when the command began
  bool has_shared_ = false;         // at some sample it had no limit to itself
  double peak_of_limit_ = 0;        // with the little else that was under it
  double peak_alone_ = 0;
  double in_others_ = 0;               // the memory of other processes under its own limit
  std::optional<Parts> most_charged_;  // shared and kernel memory under its smallest limit
  int64_t largest_process_ = 0;
  std::deque<double> recent_use_;
  double samples_of_run_ = 0;
  double growing_share_ = 0;  // of the run's samples, weighted towards the latest
  bool shutting_down_ = false;
};

}  // namespace oomcast
