#include "agent/analysis/judge/thrashing.h"

#include <algorithm>

#include "agent/analysis/thresholds.h"
#include "agent/base/units.h"

namespace oomcast {

bool is_thrashing(DomainPoints points, const DomainSample& sample) {
  if (!sample.is().cached || points.size() < kThresholds.fewest_samples) return false;
  const auto recent = points.last(kThresholds.fewest_samples);
  const double full =
      kThresholds.full_share * static_cast<double>(sample.high > 0 ? sample.high : sample.limit);
  if (static_cast<double>(sample.unreclaimable()) < full ||
      std::ranges::any_of(recent, [&](const DomainPoint& point) { return point.used < full; }))
    return false;
  if (sample.high > 0 && sample.unreclaimable() >= sample.high) return true;
  if (sample.kill_disabled && recent.front().used >= recent.back().used) return true;
  const double reread =
      (recent.back().refaulted - recent.front().refaulted) / (recent.back().t - recent.front().t);
  return reread > std::max(static_cast<double>(sample.page_cache), kMiB);
}

bool is_short_of_clean_pages(const DomainSample& sample) {
  const auto capacity = static_cast<double>(sample.capacity());
  return sample.kind == DomainKind::cgroup &&
         static_cast<double>(sample.dirty) > kThresholds.unwritten_share * capacity &&
         static_cast<double>(sample.used() + sample.dirty) > kThresholds.near_share * capacity;
}

}  // namespace oomcast
