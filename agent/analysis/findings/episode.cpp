#include "agent/analysis/findings/episode.h"

#include <cmath>

#include "agent/analysis/track/history.h"
#include "agent/base/units.h"

namespace oomcast {

bool grows_steadily(const Scene& scene) {
  constexpr double kShortestSeconds = 5;
  constexpr double kLeastShare = 0.04;  // of what is in use
  const DomainPoint& now = scene.points.back();
  const double span = now.t - scene.projection.since;
  const double gain = scene.forecast.bytes_per_second * span;
  if (!scene.projection.growing || scene.projection.paused || span < kShortestSeconds ||
      gain < std::max(kLeastShare * now.used, 16 * kMiB))
    return false;
  std::array<double, 3> means{};
  for (size_t third = 0; third < means.size(); ++third) {
    const double from = scene.projection.since + span * static_cast<double>(third) / 3;
    double samples = 0;
    for (const DomainPoint& point : since(scene.points, from)) {
      if (point.t > from + span / 3 && samples > 0) break;
      samples += std::ldexp(1, point.level);
      means.at(third) += std::ldexp(point.mean.used - point.mean.loaded, point.level);
    }
    means.at(third) /= samples;
  }
  return std::min(means[1] - means[0], means[2] - means[1]) > gain / 8;
}

std::optional<Episode> next_episode(const std::optional<Episode>& last, const Scene& scene) {
  const auto& [sample, points, occupants, projection, forecast, thrashing, one_workload] = scene;
  constexpr double kStartUpShare = 0.2;
  constexpr double kLeastShmShare = 0.02;
  constexpr double kLeastRemembered = 0.25;  // the growth, as a share of what is in use
  constexpr double kRemembered = 10;         // kept this many times as long as it lasted
  // A share of what is in use. Every job warms up, so slowing growth must be larger to count.
  const double least_share = forecast.shape == Shape::saturating ? 0.3 : 0.1;
  const DomainPoint& now = points.back();
  // A nearly empty /dev/shm doubles with a few batches in flight.
  const double least_bytes = sample.is().memory ? 0 : kLeastShmShare * now.capacity;
  const double base = since(points, projection.since).front().used;
  const double risen =
      forecast.swing ? forecast.bytes_per_second * (now.t - projection.since) : now.used - base;
  if (projection.growing && !projection.paused &&
      (forecast.kill || forecast.until_job_ends ||
       risen > std::max(least_share * now.used, least_bytes) ||
       (sample.is().memory && forecast.shape != Shape::saturating && grows_steadily(scene)))) {
    const double first = projection.growing_since;
    // Where no change of rate has cut it off, the end of start-up would be taken for the cause.
    const double skipped = projection.since <= projection.started ? kStartUpShare : 0;
    return Episode{projection.since + skipped * (now.t - projection.since), first, now.t,
                   since(points, first).front().used, now.used};
  }
  // An estimate needs a cause even in a pause, but that growth is not worth remembering.
  if (!last && forecast.kill)
    return Episode{projection.since, projection.since, now.t, now.used, now.used};
  if (!last || forecast.kill || thrashing) return last;
  const bool given_back = now.used < (last->base + last->top) / 2;
  const bool long_ago = now.t - last->until > kRemembered * (last->until - last->first);
  const bool slight = last->top - last->base < std::max(kLeastRemembered * now.used, least_bytes);
  return slight || given_back || long_ago || last->until <= projection.started
             ? std::nullopt
             : std::optional(Episode{last->first, last->first, last->until, last->base, last->top});
}

}  // namespace oomcast
