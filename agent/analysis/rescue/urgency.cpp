#include "agent/analysis/rescue/urgency.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/thresholds.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

bool is_beside_job(const DomainState& domain) {
  return domain.is_in_trouble() && domain.at_risk.empty();
}

}  // namespace

double earliest_kill(const DomainState& domain) {
  if (domain.thrashing) return 0;
  return domain.forecast.kill ? domain.forecast.kill->earliest : INFINITY;
}

// An idle /dev/shm is often the smallest domain, but it is not what a job wants to log.
DomainState nearest_limit(const NodeState& state) {
  const auto urgency = [](const DomainState& domain) {
    const bool beside = is_beside_job(domain);
    return std::tuple(beside || !domain.forecast.alarm, beside ? INFINITY : earliest_kill(domain),
                      !domain.sample.is().memory, beside, domain.sample.headroom());
  };
  const DomainState& nearest = *std::ranges::min_element(state.domains, {}, urgency);
  return is_beside_job(nearest) ? DomainState{nearest.sample} : nearest;
}

bool is_cramped(const DomainState& domain) {
  constexpr double kCodeInUse = 32 * kMiB;
  const DomainSample& sample = domain.sample;
  const auto headroom = static_cast<double>(sample.headroom());
  return domain.forecast.alarm &&
         (headroom < (1 - kThresholds.full_share) * static_cast<double>(sample.capacity()) ||
          (headroom < kCodeInUse && sample.page_cache > sample.headroom() / 2));
}

}  // namespace oomcast
