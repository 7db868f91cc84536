#include "agent/analysis/forecast/regime.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

constexpr size_t kRecent = 3;  // intervals
constexpr double kMostIntervals = 48;

using Rates = std::span<const double>;

// Every recent rate is above any that was held for as long before, and above the noise.
bool sped_up(Rates earlier, Rates recent, double material) {
  const size_t run = std::min(kRecent, earlier.size());
  double fastest = 0;
  for (size_t i = 0; i + run <= earlier.size(); ++i)
    fastest = std::max(fastest, std::ranges::min(earlier.subspan(i, run)));
  std::vector<double> sizes(earlier.size());
  std::ranges::transform(earlier, sizes.begin(), [](double rate) { return std::abs(rate); });
  const double usual = std::max(fastest, median(std::move(sizes)));
  const double slowest = std::ranges::min(recent);
  return slowest > kThresholds.rate_change * usual && (slowest - usual) * kRecent > material;
}

// There was one unbroken stretch of faster growth. Two would be steps, with the present as a tread.
bool slowed_down(Rates earlier, Rates recent, double material) {
  const double now = std::max(std::ranges::max(recent), 0.0);
  const double bar = std::max({kThresholds.rate_change * now, material / kRecent,
                               std::ranges::max(earlier) / kThresholds.dwarfed_by});
  const auto is_fast = [&](double rate) { return rate > bar; };
  const auto first = std::ranges::find_if(earlier, is_fast);
  const auto end = std::find_if_not(first, earlier.end(), is_fast);
  // One jump in the middle of steady growth leaves the rate as it was.
  const bool jump = first != earlier.begin() && end - first < 3 && std::ranges::min(recent) > 0 &&
                    median({earlier.begin(), first}) > now / kThresholds.rate_change;
  return first != earlier.end() && std::none_of(end, earlier.end(), is_fast) && !jump &&
         earlier.end() - end <= 1 && std::reduce(earlier.begin(), earlier.end()) > bar;
}

// The longest end of the curve, of at least `least_share` of it, where the rates have `changed` and
// the parts before and after have `confirmed` that.
template <typename RateTest, typename CurveTest>
Dots since_change(Dots curve, double material, double least_share, RateTest changed,
                  CurveTest confirmed) {
  constexpr double kLongestShare = 0.72;
  constexpr double kShorter = 0.85;
  const double now = curve.back().t;
  for (double length = kLongestShare * span_of(curve); length > least_share * span_of(curve);
       length *= kShorter) {
    const Dots after = since(curve, now - length);
    if (after.size() <= kRecent) break;
    const double width = length / (kRecent + 1);
    const Curve medians = interval_medians(since(curve, now - kMostIntervals * width), width);
    std::vector<double> rates;  // in bytes for each interval
    for (size_t i = 1; i < medians.size(); ++i) {
      rates.push_back((medians[i].y - medians[i - 1].y) * width /
                      std::max(medians[i].t - medians[i - 1].t, width / 2));
    }
    if (rates.size() <= kRecent) continue;
    if (changed(Rates(rates).first(rates.size() - kRecent), Rates(rates).last(kRecent), material) &&
        confirmed(curve.first(curve.size() - after.size() + 1), after))
      return since(curve, medians[medians.size() - kRecent - 1].t);
  }
  return curve;
}

// Intervals can hold one step or two by chance, which lines through both sides do not.
double rate_just_before(Dots before, Dots after) {
  return fitted_line(since(before, before.back().t - std::min(span_of(before) / 2, span_of(after))))
      .slope;
}

bool confirms_slowdown(Dots before, Dots after) {
  return span_of(after) >= kThresholds.pauses * longest_pause(before) &&
         (before.size() < kThresholds.fewest_samples ||
          rate_just_before(before, after) > kThresholds.rate_change * fitted_line(after).slope);
}

// A few steps in quick succession are no new rate, unless nothing like them came before.
bool confirms_speedup(Dots before, Dots after) {
  const auto rise = [](Dots part) { return part.back().y - part.front().y; };
  return (span_of(after) >= kThresholds.pauses * longest_pause(after) ||
          rise(before) < rise(after) / kThresholds.dwarfed_by) &&
         fitted_line(after).slope >
             kThresholds.rate_change *
                 fitted_line(since(before, before.back().t - 2 * span_of(after))).slope;
}

}  // namespace

double longest_pause(Dots curve) {
  const double gain =
      (std::ranges::max(curve, {}, &Dot::y).y - curve.front().y) * kThresholds.pause_gain;
  Dot mark = curve.front();
  double longest = 0;
  bool has_risen = false;
  for (size_t i = 1; i < curve.size(); ++i) {
    if (curve[i].y <= mark.y + gain) continue;
    if (std::exchange(has_risen, true)) longest = std::max(longest, curve[i - 1].t - mark.t);
    mark = curve[i];
  }
  return longest;
}

Dots current_regime(Dots curve, double material) {
  const Dots slowed =
      since_change(curve, material, kThresholds.slowdown_share, slowed_down, confirms_slowdown);
  const bool has_slowed = slowed.size() < curve.size();
  // Start-up would pass for earlier growth as fast as a new leak.
  const Dots settled =
      has_slowed ? slowed
                 : since(curve, curve.front().t + kThresholds.oldest_share * span_of(curve));
  const Dots sped = since_change(settled, material, 0, sped_up, confirms_speedup);
  if (sped.size() < settled.size()) return sped;
  return has_slowed ? slowed : since_change(curve, material, 0.5, sped_up, confirms_speedup);
}

}  // namespace oomcast
