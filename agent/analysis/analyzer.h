// Snapshots in, NodeState out. Pure: no clock, no files, no kernel, so a replay is exact.
#pragma once

#include <map>
#include <vector>

#include "agent/analysis/domain_track.h"
#include "agent/analysis/findings/censuses.h"
#include "agent/analysis/findings/stack_captures.h"
#include "agent/analysis/jobs/kill_reports.h"
#include "agent/analysis/track/roles.h"

namespace oomcast {

class Analyzer {
 public:
  Analyzer() = default;
  explicit Analyzer(SavedHistory saved);

  // Snapshots come in time order, from one boot.
  NodeState add(const Snapshot& snapshot);

  // The kill that best explains why no sample came after `last`, if a domain was about to run out.
  [[nodiscard]] std::optional<KillReport> presume_kill(const Snapshot& last) const;

  // For how long ended processes stay in the state.
  void keep_ended_for(int64_t nanoseconds) { keep_ended_ns_ = nanoseconds; }

  [[nodiscard]] SavedHistory history() const;

 private:
  struct DomainKey {
    DomainKind kind = DomainKind::host;
    std::string cgroup;
    uint64_t id = 0;

    auto operator<=>(const DomainKey&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  std::vector<KillReport> report_kills(const Snapshot& snapshot,
                                       const std::vector<Identity>& identities);
  DomainTrack* track_of(const KillEvent& kill);
  DomainProcesses track_processes(const Snapshot& snapshot,
                                  const std::vector<Identity>& identities);
  std::vector<DomainState> track_domains(const Snapshot& snapshot, const DomainProcesses& everyone);
  void forget_the_old();

  int64_t keep_ended_ns_ = SavedHistory().keep_ended_ns;
  int64_t time_ns_ = 0;
  IdentityTracker identities_;
  std::map<ProcessKey, ProcessTrack> process_tracks_;
  std::map<DomainKey, DomainTrack> domain_tracks_;
  std::vector<ProcessState> processes_;
  std::vector<ProcessState> ended_;
  std::map<Workload, WorkloadState> workloads_;
  std::map<ProcessKey, int64_t> victims_;  // recent ones: the kernel can name a victim twice
  std::vector<ProcessState> neighbours_;
  KillReporter reporter_;
  StackCaptures captures_;
  Censuses censuses_;
};

}  // namespace oomcast
