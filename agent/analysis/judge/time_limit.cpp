#include "agent/analysis/judge/time_limit.h"

#include <algorithm>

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
  const double straight = projection.top + projection.bytes_per_second * seconds_left;
  return std::min(straight, projection.plateau.value_or(straight));
}

}  // namespace oomcast
