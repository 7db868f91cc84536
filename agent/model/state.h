// What the analysis concludes from the snapshots so far. Exporters read this and nothing else.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "agent/model/agent_stats.h"
#include "agent/model/kill_report.h"

namespace oomcast {

// What outlives a workload's processes.
struct WorkloadState {
  int64_t seen_ns = 0;
  int64_t oom_kills = 0;
  std::optional<int64_t> last_kill_unix_ns;
  std::map<Role, int64_t> max_rss;        // the highest of any process, ended ones included
  std::optional<ProcessRef> last_victim;  // of a group kill, the kernel's choice
  Cause last_cause = Cause::unknown;
  DomainKind last_kind = DomainKind::host;
};

struct NodeState {
  int64_t time_ns = 0;
  int64_t unix_ns = 0;
  SourceHealth health;
  std::vector<ProcessState> processes;
  std::vector<ProcessState> ended;  // recently, oldest first
  std::vector<DomainState> domains;
  // Under `oomcast run`: what the command's processes hold, against the smallest limit above them.
  std::optional<DomainState> own_memory;
  std::map<Workload, WorkloadState> workloads;
  std::vector<KillReport> new_reports;  // a group kill's report comes again if it gains victims
  std::optional<Blame> new_blame;       // the snapshot's, with start-up set apart
  std::vector<RescueNews> new_rescues;
  CgroupIdTable cgroup_ids;  // the snapshot's
};

}  // namespace oomcast
