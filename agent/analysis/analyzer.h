// Snapshots in, NodeState out. Pure: no clock, no files, no kernel, so a replay is exact.
#pragma once

#include <map>
#include <vector>

#include "agent/analysis/jobs/command_job.h"
#include "agent/analysis/jobs/job_ledger.h"
#include "agent/analysis/jobs/workloads.h"
#include "agent/analysis/kill_reports.h"
#include "agent/analysis/track/roles.h"

namespace oomcast {

class Analyzer {
 public:
  Analyzer() = default;
  explicit Analyzer(SavedHistory saved);

  // Goes on from `saved` after a gap in a recording. The command stays the same job.
  void resume_from(SavedHistory saved);

  // Snapshots come in time order, from one boot. `skipped` lies between this one and the last.
  NodeState add(const Snapshot& snapshot, std::span<const SkippedSample> skipped = {});

  // The kill that best explains why no sample came after `last`, if a domain was about to run out.
  [[nodiscard]] std::optional<KillReport> presume_kill(const Snapshot& last) const;

  // For how long ended processes stay in the state.
  void keep_ended_for(int64_t nanoseconds) { keep_ended_ns_ = nanoseconds; }

  [[nodiscard]] SavedHistory history() const;

  // Call one of these before the first snapshot: all that is watched is one command, or each job of
  // the node gets a record.
  const CommandJob& follow_command() { return command_.emplace(); }
  const JobLedger& follow_jobs(SavedJobs saved, size_t most_finished) {
    return ledger_.emplace(std::move(saved), most_finished);
  }
  [[nodiscard]] const std::optional<CommandJob>& command() const { return command_; }

 private:
  struct DomainKey {
    DomainKind kind = DomainKind::host;
    std::string cgroup;
    uint64_t id = 0;

    auto operator<=>(const DomainKey&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  std::vector<KillReport> report_kills(const Snapshot& snapshot,
                                       const std::vector<Identity>& identities);
  Domain* domain_of(const KillEvent& kill);
  DomainProcesses track_processes(const Snapshot& snapshot,
                                  const std::vector<Identity>& identities);
  std::vector<const Domain*> assess_domains(const Snapshot& snapshot,
                                            const DomainProcesses& everyone);
  std::vector<DomainState> judge_domains(const Snapshot& snapshot);
  void forget_the_old();

  int64_t keep_ended_ns_ = SavedHistory().keep_ended_ns;
  int64_t time_ns_ = 0;
  int64_t before_ns_ = 0;  // the time of the snapshot before
  IdentityTracker identities_;
  std::map<ProcessKey, ProcessTrack> process_tracks_;
  std::map<DomainKey, Domain> domains_;
  std::vector<ProcessState> processes_;
  std::vector<ProcessState> ended_;
  Workloads workloads_;
  std::map<ProcessKey, int64_t> victims_;  // recent ones: the kernel can name a victim twice
  std::vector<ProcessState> neighbours_;
  KillReporter reporter_;
  Inspections inspections_;
  int64_t huge_page_faults_ = -1;  // of the host, at the snapshot before
  std::optional<CommandJob> command_;
  std::optional<JobLedger> ledger_;
};

}  // namespace oomcast
