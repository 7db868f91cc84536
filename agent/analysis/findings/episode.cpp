#include "agent/analysis/findings/episode.h"

#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {

std::optional<Episode> next_episode(const std::optional<Episode>& last,
                                    const Projection& projection, const Forecast& forecast,
                                    DomainPoints points, bool thrashing) {
  constexpr double kLeastRemembered = 0.25;  // the growth, as a share of what is in use
  constexpr double kRemembered = 10;         // kept this many times as long as it lasted
  // A share of what is in use. Every job warms up, so slowing growth must be larger to count.
  const double least_share = forecast.shape == Shape::saturating ? 0.3 : 0.1;
  const DomainPoint& now = points.back();
  const double base = since(points, projection.since).front().used;
  const double risen =
      forecast.swing ? forecast.bytes_per_second * (now.t - projection.since) : now.used - base;
  if (projection.growing && !projection.paused &&
      (forecast.kill || forecast.until_job_ends || risen > least_share * now.used)) {
    const double first = projection.growing_since;
    // Where no change of rate has cut it off, the end of start-up would be taken for the cause.
    const double skipped =
        projection.since <= projection.started ? kThresholds.oldest_share / 2 : 0;
    return Episode{projection.since + skipped * (now.t - projection.since), first, now.t,
                   since(points, first).front().used, now.used};
  }
  if (!last || forecast.kill || thrashing) return last;
  const bool given_back = now.used < (last->base + last->top) / 2;
  const bool long_ago = now.t - last->until > kRemembered * (last->until - last->first);
  const bool slight = last->top - last->base < kLeastRemembered * now.used;
  return slight || given_back || long_ago || last->until <= projection.started
             ? std::nullopt
             : std::optional(Episode{last->first, last->first, last->until, last->base, last->top});
}

}  // namespace oomcast
