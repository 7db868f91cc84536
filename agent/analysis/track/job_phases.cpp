#include "agent/analysis/track/job_phases.h"

#include <algorithm>
#include <utility>

#include "agent/analysis/thresholds.h"

namespace oomcast {

// A script that runs one program after another stays, so its own life does not show the runs.
bool JobPhases::largest_has_ended(const DomainSample& domain, const DomainProcesses& processes) {
  const auto before = std::exchange(largest_, std::nullopt);
  bool lives = !before;
  for (const Member& member : processes.members) {
    const ProcessSample& process = member.state->sample;
    lives = lives || process.key == before;
    if (member.duty == Duty::main && domain.is().memory &&
        process.memory.anon > std::max(domain.used() / 2, kLeastRunBytes))
      largest_ = process.key;
  }
  return !lives;
}

JobPhases::Phase JobPhases::update(const DomainSample& domain, const DomainProcesses& processes) {
  const auto has = [&](Role role) {
    return std::ranges::any_of(processes.members, [&](const Member& member) {
      return member.state->identity.role == role;
    });
  };
  const bool has_trainers = has(Role::trainer);
  const bool may_import = !has(Role::worker) &&
                          static_cast<double>(domain.used()) <
                              kThresholds.import_fullness * static_cast<double>(domain.capacity());
  bool continues = false;
  bool one_runs = false;  // members come oldest first
  auto before = std::exchange(leaders_, {});
  for (const Member& member : processes.members) {
    if (!member.is_main) continue;
    const auto known = before.extract(member.state->sample.key);
    const double own = member.track->now().own;
    continues = continues || !known.empty();
    if (has_trainers && member.state->identity.role != Role::trainer) continue;
    leaders_[member.state->sample.key] = own;
    one_runs = one_runs || !member.track->is_importing();
    if (member.track->is_importing() && one_runs && domain.is().memory)
      loaded_ += own - (known ? known.mapped() : 0);
  }
  for (const auto& [key, own] : before) loaded_ -= domain.is().memory ? own : 0;

  const bool had_leaders = std::exchange(had_leaders_, had_leaders_ || !leaders_.empty());
  if (domain.is().whole_node && !processes.are_one_job) return Phase::running;
  const bool run_ended = largest_has_ended(domain, processes);
  if (leaders_.empty()) return had_leaders ? Phase::ended : Phase::running;
  if (may_import && !one_runs) return Phase::importing;
  return run_ended || (had_leaders && !continues) ? Phase::new_job : Phase::running;
}

}  // namespace oomcast
