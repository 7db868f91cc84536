#include "agent/analysis/judge/thrashing.h"

#include <algorithm>

#include "agent/analysis/thresholds.h"
#include "agent/base/units.h"

namespace oomcast {

bool is_thrashing(DomainPoints points, const DomainSample& sample) {
  // Rereading is evidence of its own, so the stay at the limit can be a sample shorter.
  constexpr size_t kSamples = kThresholds.fewest_samples - 1;
  if (!sample.is().cached || points.size() < kSamples) return false;
  const auto recent = points.last(kSamples);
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
