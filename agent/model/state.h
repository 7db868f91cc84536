// What the analysis concludes from the snapshots so far. Exporters read this and nothing else.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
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
  Owner owner;
  std::optional<uint32_t> uid;
  int64_t started_ns = 0;     // its oldest process did, as of `seen_ns`
  int64_t killed_run_ns = 0;  // for each kill, the time since its start or the kill before
  int32_t kills_in_a_row = 0;
  // The nearest alarm that puts it at risk, as of the last change of advice; and what ran out at
  // its last kill. These two may be null, and are not stored.
  std::shared_ptr<const DomainState> alarm;
  std::shared_ptr<const DomainState> last_kill;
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
