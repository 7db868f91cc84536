#include "agent/analysis/track/placement.h"

#include <algorithm>

namespace oomcast {

CgroupIdTable cgroup_ids_in(const Snapshot& snapshot, CgroupIdTable known) {
  CgroupIdTable table;
  const auto add = [&](const std::string& path) { table.add(path, known); };
  std::ranges::for_each(snapshot.processes, add, &ProcessSample::cgroup);
  std::ranges::for_each(snapshot.neighbours, add, &ProcessSample::cgroup);
  std::ranges::for_each(snapshot.domains, add, &DomainSample::cgroup);
  for (const KillEvent& kill : snapshot.kills) {
    add(kill.cgroup);
    add(kill.victim.cgroup);
  }
  return table;
}

Workload placement_of(const ProcessSample& process, const Snapshot& snapshot) {
  constexpr size_t kShortIdLength = 12;  // as `docker ps` shows it
  const CgroupIds& ids = snapshot.cgroup_ids.of(process.cgroup);
  if (ids.may_be_named_by(process.uid)) {
    return {.hpc_job = process.facts.hpc_job,
            .hpc_step = process.facts.hpc_step,
            .in = {.container = ids.container_id.substr(0, kShortIdLength)}};
  }
  // The cgroup takes precedence, because a job can change its environment.
  Workload place{.hpc_job = ids.hpc_job.empty() ? process.facts.hpc_job : ids.hpc_job,
                 .hpc_step = ids.hpc_step.empty() ? process.facts.hpc_step : ids.hpc_step};
  if (const auto names = snapshot.containers.find(process.cgroup);
      names != snapshot.containers.end()) {
    place.in = names->second;
  } else if (ids.pod_uid.empty()) {
    place.in.container = ids.container_id.substr(0, kShortIdLength);
  }
  return place;
}

}  // namespace oomcast
