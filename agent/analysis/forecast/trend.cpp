#include "agent/analysis/forecast/trend.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/forecast/regime.h"
#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

constexpr size_t kIntervals = 32;
constexpr size_t kBendIntervals = 12;  // few, so that noise does not hide a bend

// Takes out dips and bumps of one dot. A curve that only rises stays as it is.
Curve median_of_three(Dots curve) {
  Curve smooth(curve.begin(), curve.end());
  for (size_t i = 1; i + 1 < curve.size(); ++i) {
    const auto [low, high] = std::minmax(curve[i - 1].y, curve[i + 1].y);
    smooth[i].y = std::clamp(curve[i].y, low, high);
  }
  return smooth;
}

// Shifts what came before a jump that happened once: one large allocation if `sign` is 1, one cache
// that was freed if it is -1. Returns when the jump was over, or 0 if there is none.
double remove_lone_jump(Curve& curve, double sign, size_t nearby_count, double least) {
  if (curve.size() <= kThresholds.fewest_samples) return 0;
  std::vector<double> rates;
  for (size_t i = 1; i < curve.size(); ++i)
    rates.push_back((curve[i].y - curve[i - 1].y) / std::max(curve[i].t - curve[i - 1].t, 1e-9));
  std::vector<double> excess;  // over the usual rate of `nearby_count` intervals around it
  for (size_t i = 0; i < rates.size(); ++i) {
    const size_t count = std::min(nearby_count, rates.size());
    const auto nearby =
        std::span(rates).subspan(std::min(i - std::min(i, count / 2), rates.size() - count), count);
    const double usual = median({nearby.begin(), nearby.end()});
    const double change = sign * (rates[i] - usual);
    excess.push_back(change > usual / 2 ? std::max(change, 0.0) * (curve[i + 1].t - curve[i].t)
                                        : 0);
  }
  // A jump can straddle two intervals.
  const auto largest = static_cast<size_t>(std::ranges::max_element(excess) - excess.begin());
  const size_t first = largest - std::min<size_t>(largest, 1);
  const size_t end = std::min(largest + 2, excess.size());
  double jump = 0;
  double others = 0;
  for (size_t i = 0; i < excess.size(); ++i) {
    if (i >= first && i < end)
      jump += excess[i];
    else
      others = std::max(others, excess[i]);
  }
  if (jump <= std::max(kThresholds.lone_jump * others, least)) return 0;
  for (size_t i = first; i < end; ++i) {
    for (Dot& dot : std::span(curve).first(i + 1)) dot.y += sign * excess[i];
  }
  return curve[end].t;
}

Dots without_oldest(Dots curve, double share) {
  const Dots later = since(curve, curve.front().t + share * span_of(curve));
  return curve.last(std::min(curve.size(), std::max(later.size(), kThresholds.fewest_samples)));
}

// Sets the level and the rate of `shape`.
TrendFit fit(Dots dots, GrowthCurve shape) {
  Curve straightened(dots.begin(), dots.end());
  for (Dot& dot : straightened) dot.t = shape.progress(dot.t);
  const Line line = fitted_line(straightened);
  shape.level = line.at(0);
  shape.rate = line.slope;
  return {shape, scatter(straightened, line), line.slope * span_of(straightened)};
}

// The fewer the samples, the more their scatter understates the noise. Many average it out.
bool stands_clear(const TrendFit& found, size_t samples) {
  const double few =
      std::max(kThresholds.noise_samples / static_cast<double>(samples), kThresholds.noise_relief);
  return samples >= kThresholds.fewest_samples &&
         found.rise > kThresholds.rise_over_scatter * few * found.scatter;
}

// The power of the age by which the rate falls.
GrowthCurve slowing_shape(Dots all) {
  const GrowthCurve steady{.now = all.back().t, .age = std::max(span_of(all), 1e-3)};
  const Curve dots = coarse(without_oldest(all, kThresholds.oldest_share / 3), kBendIntervals);
  GrowthCurve best = steady;
  if (all.size() < kIntervals) return best;
  const double of_line = fit(dots, steady).scatter;
  double least = of_line;
  for (const double exponent : {0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.95, 1.3, 2.0}) {
    GrowthCurve slowing = steady;
    slowing.exponent = exponent;
    const double left = fit(dots, slowing).scatter;
    if (left < least) std::tie(least, best) = std::pair(left, slowing);
  }
  if (least < of_line)
    best.exponent *= std::min((of_line / least - 1) / (kThresholds.bend_gain - 1), 1.0);
  best.exponent = std::min(best.exponent, kThresholds.steepest_bend);
  return best;
}

// The best fit with a rate that is steady or falls exponentially over the workers' `life`.
TrendFit fit_decay(Dots dots, Dots life) {
  constexpr int kSteps = 36;  // from 0.2 to 10 falls by e
  TrendFit best = fit(dots, {.now = life.back().t});
  for (int step = 0; step < kSteps; ++step) {
    const double decay = 0.2 * std::pow(1.12, step) / span_of(life);
    const TrendFit slowing = fit(dots, {.now = life.back().t, .decay = decay});
    if (slowing.scatter < best.scatter) best = slowing;
  }
  return best;
}

}  // namespace

double GrowthCurve::progress(double t) const {
  if (decay > 0) return -std::expm1(-decay * (t - now)) / decay;
  if (exponent == 0) return t - now;
  const double older = std::max(1 + (t - now) / age, 1e-3);
  return age * (std::pow(older, 1 - exponent) - 1) / (1 - exponent);
}

double GrowthCurve::growth_in(double seconds) const {
  return rate > 0 ? std::min(rate * progress(now + seconds), bound) : 0;
}

TrendFit fit_floor(Dots all, Dots regime, double material) {
  const Curve rough = coarse(regime, kIntervals);
  Curve dots = median_of_three(rough);
  double smoothed_away = 0;
  for (size_t i = 0; i < dots.size(); ++i)
    smoothed_away += std::abs(rough[i].y - dots[i].y) / static_cast<double>(dots.size());
  const double least = std::max(material / 2, kThresholds.spike_over_noise * smoothed_away);
  const double drop_end = remove_lone_jump(dots, -1, kIntervals, least);
  const double jump_end = std::max(drop_end, remove_lone_jump(dots, 1, kIntervals, least));
  // The window must hold several steps, however rare they are.
  const double spare = 1 - kThresholds.pauses * longest_pause(dots) / std::max(span_of(dots), 1e-3);
  const Dots window = without_oldest(
      dots, std::clamp(spare, kThresholds.oldest_share / 4, kThresholds.oldest_share));

  TrendFit found = fit(window, {.now = all.back().t});
  // A sudden change of rate also bends the whole curve, but leaves the part after it straight.
  TrendFit slowing = fit(window, slowing_shape(all));
  for (TrendFit* one : {&found, &slowing}) one->scatter += smoothed_away;
  const size_t samples = since(regime, window.front().t).size();
  if (slowing.scatter < found.scatter && stands_clear(slowing, samples)) found = slowing;
  found.rising = stands_clear(found, samples);
  found.holds_from = std::max(jump_end, window.front().t - span_of(window) / 8);
  return found;
}

TrendFit fit_copies(Dots copies, double material) {
  Curve dots = coarse(without_oldest(copies, kThresholds.oldest_copy_share), kIntervals);
  // A full garbage collection copies many pages at once, and an agent restart misses some.
  for (const double sign : {1, -1}) remove_lone_jump(dots, sign, kIntervals / 4, material / 2);
  if (!stands_clear(fit(dots, {.now = copies.back().t}), copies.size())) return {};
  // A long window shows the bend best, unless it holds the end of a faster pool as well.
  const TrendFit whole = fit_decay(dots, copies);
  const Dots later = without_oldest(dots, kThresholds.oldest_share);
  const TrendFit recent = fit_decay(later, copies);
  TrendFit best =
      fit(later, whole.curve).scatter > kThresholds.bend_gain * recent.scatter ? recent : whole;
  best.rising = true;
  return best;
}

}  // namespace oomcast
