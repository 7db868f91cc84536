#include "agent/analysis/judge/time_limit.h"

#include <cmath>

#include "agent/analysis/thresholds.h"
#include "agent/base/units.h"

namespace oomcast {

// A job that outlasts its time limit has had it raised, which its environment does not show.
std::optional<double> seconds_to_time_limit(const std::vector<Member>& members,
                                            const Snapshot& snapshot) {
  std::optional<double> latest;
  for (const Member& member : members) {
    const auto job = snapshot.slurm_jobs.find(member.state->sample.facts.hpc_job);
    if (job == snapshot.slurm_jobs.end()) return std::nullopt;
    const double left = static_cast<double>(job->second.end_unix) - to_seconds(snapshot.unix_ns);
    if (left <= 0) return std::nullopt;
    latest = std::max(latest.value_or(0), left);
  }
  return latest;
}

double use_at_time_limit(double seconds_left, const Projection& projection) {
  const Forecast& forecast = projection.forecast;
  const double straight = projection.top + forecast.bytes_per_second * seconds_left;
  return forecast.shape == Shape::saturating
             ? std::min(straight, forecast.plateau.value_or(straight))
             : straight;
}

// It takes more to say that the job fits than to drop the estimate: the whole range must lie beyond
// the time limit, and twice as far unless the growth has been seen for a fair part of the time
// left.
void apply_time_limit(double seconds_left, double now, bool alarm_stands, Projection& projection) {
  constexpr double kFarAhead = 4;
  Forecast& forecast = projection.forecast;
  forecast.job_seconds_left = seconds_left;
  if (!projection.growing || forecast.outlook == Outlook::fits) return;
  const double seen = now - projection.since;
  const double needed = seconds_left * (seconds_left < kFarAhead * seen ? 1 : 2);
  const auto& kill = forecast.kill;
  const bool fits = kill ? kill->earliest > needed
                         : seconds_left < kThresholds.farthest_reach * seen &&
                               use_at_time_limit(2 * needed, projection) < projection.ceiling;
  if (!fits && (!kill || kill->seconds <= seconds_left || alarm_stands)) return;
  forecast.kill.reset();
  forecast.outlook = fits ? Outlook::fits : Outlook::unknown;
  forecast.until_job_ends = fits;
}

}  // namespace oomcast
