#include "agent/analysis/forecast/components.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

bool has_workers(const DomainPoint& point) {
  return point.generation > 0;
}

// What came before the first workers was loading, unless they are there only now and then, as
// those of a validation loader are.
DomainPoints after_loading(DomainPoints job) {
  const auto first = std::ranges::find_if(job, has_workers);
  if (first == job.end()) return job;
  const DomainPoints rest(first, job.end());
  size_t with_workers = 0;
  for (const DomainPoint& point : rest)
    with_workers += has_workers(point) ? size_t{1} << point.level : 0;
  return 2 * with_workers >= samples_in(rest) ? rest : job;
}

// The longest life among the generations that have ended; 0 if the present one has outlasted or
// outgrown them all.
double longest_epoch(DomainPoints points) {
  const DomainPoint& now = points.back();
  double longest = 0;
  double largest = 0;
  for (const DomainPoint& point : points) {
    if (!has_workers(point) || point.generation == now.generation) continue;
    longest = std::max(longest, point.t - point.generation);
    largest = std::max(largest, point.parts.workers + point.parts.cow);
  }
  const bool stays = has_workers(now) && (now.t - now.generation > kThresholds.unlike * longest ||
                                          now.mean.workers > kThresholds.unlike * largest);
  return stays ? 0 : longest;
}

// Leaves out what jumped up and soon came down again, and such a jump that is still up.
Curve without_spikes(Dots curve, double material) {
  const Changes changes = changes_of(curve);
  const double least =
      changes.usual + std::max(material, kThresholds.spike_over_noise * changes.quiet_noise);
  // The history can begin in the middle of a spike.
  for (size_t i = std::min(curve.size(), kThresholds.fewest_samples) - 1; i > 0; --i) {
    if (curve[i].y >= curve[i - 1].y - least || curve[i].y >= curve.front().y) continue;
    curve = curve.subspan(i);
    break;
  }
  Curve kept{curve.front()};
  double longest = 0;
  for (size_t i = 1; i < curve.size(); ++i) {
    const Dot before = kept.back();
    if (curve[i].y - before.y > least) {
      const double until = before.t + kThresholds.passing_share * span_of(curve);
      size_t end = i;
      const auto is_up = [&](double top) { return curve[end].y - before.y > (top - before.y) / 3; };
      for (double top = curve[i].y;
           end < curve.size() && is_up(top) && (curve[end].t < until || end < i + 3); ++end)
        top = std::max(top, curve[end].y);
      if (end == curve.size() && curve.back().t - before.t <= longest) break;
      if (end < curve.size() && curve[end].y < curve[end - 1].y - least / 2) {
        longest = std::max(longest, curve[end].t - before.t);
        i = end;
      }
    }
    kept.push_back(curve[i]);
  }
  return kept;
}

// Without probes, copies are measured now and then, so their figure jumps while memory does not.
// They are then taken to be a steady share of all growth.
void smooth_copies(Curve& floor, Curve& copies) {
  if (copies.size() < kThresholds.fewest_samples) return;
  const auto rest = std::span(floor).last(copies.size());
  const auto total = [&](size_t i) { return rest[i].y + copies[i].y; };
  double added_jumps = 0;
  for (size_t i = 1; i < rest.size(); ++i)
    added_jumps += std::pow(rest[i].y - rest[i - 1].y, 2) - std::pow(total(i) - total(i - 1), 2);
  const double start = total(0);
  const double grown = total(rest.size() - 1) - start;
  if (added_jumps <= 0 || grown <= 0) return;
  const double share = std::min((copies.back().y - copies.front().y) / grown, 1.0);
  for (size_t i = 1; i < rest.size(); ++i) {
    const double both = total(i);
    copies[i].y = copies.front().y + share * (both - start);
    rest[i].y = both - copies[i].y;
  }
}

}  // namespace

Components::Components(DomainPoints job, double material)
    : points(after_loading(job)), epoch(longest_epoch(points)) {
  floor.reserve(points.size());
  for (const DomainPoint& point : points) {
    const Averages& mean = point.mean;
    floor.push_back({mean.t, mean.used - mean.loaded - (epoch > 0 ? mean.workers : mean.copies)});
    if (epoch == 0 && has_workers(point) && point.generation == points.back().generation)
      copies.push_back({mean.t, mean.copies});
  }
  smooth_copies(floor, copies);
  floor = without_spikes(floor, material);
}

double Components::smooth_part(const DomainPoint& point) const {
  const bool is_copying = !copies.empty() && point.mean.t >= copies.front().t;
  return point.mean.loaded + (is_copying  ? since(Dots(copies), point.mean.t).front().y
                              : epoch > 0 ? 0
                                          : point.mean.copies);
}

}  // namespace oomcast
