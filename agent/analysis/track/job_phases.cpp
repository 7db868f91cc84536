#include "agent/analysis/track/job_phases.h"

#include <algorithm>
#include <utility>

#include "agent/analysis/thresholds.h"

namespace oomcast {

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
    if (member.track->is_importing() && one_runs && domain.kind != DomainKind::shm)
      loaded_ += own - (known ? known.mapped() : 0);
  }
  for (const auto& [key, own] : before) loaded_ -= domain.kind != DomainKind::shm ? own : 0;

  const bool had_leaders = std::exchange(had_leaders_, had_leaders_ || !leaders_.empty());
  if (domain.kind == DomainKind::host) return Phase::running;  // jobs come and go there
  if (leaders_.empty()) return had_leaders ? Phase::ended : Phase::running;
  if (may_import && !one_runs) return Phase::importing;
  return had_leaders && !continues ? Phase::new_job : Phase::running;
}

}  // namespace oomcast
