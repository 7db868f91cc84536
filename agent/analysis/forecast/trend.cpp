#include "agent/analysis/forecast/trend.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

constexpr size_t kIntervals = 32;
constexpr size_t kBendIntervals = 12;  // few, so that noise does not hide a bend

double top_of(Dots curve) {
  return std::ranges::max(curve, {}, &Dot::y).y;
}

// The part of the curve since its rate last changed: after start-up, when a leak began, or when a
// buffer was full. That is where two lines that meet fit it far better than one.
Dots since_change(Dots curve, double material) {
  LineSums before(curve.back());
  LineSums after(curve.back());
  for (const Dot& dot : curve) after.add(dot);
  double least = after.squares() / std::pow(kThresholds.bend_gain, 2);
  size_t knee = 0;
  for (size_t i = 0; i + kThresholds.fewest_samples < curve.size(); ++i) {
    before.add(curve[i]);
    after.add(curve[i], -1);
    const Line early = before.line();
    const Line late = after.line();
    const double half_gap = (late.at(curve[i].t) - early.at(curve[i].t)) / 2;
    const double squares = before.squares() + after.squares() +
                           half_gap * half_gap * static_cast<double>(std::min(i, curve.size() - i));
    if (i == 0 || squares >= least) continue;
    least = squares;
    const double length = curve.back().t - curve[i].t;
    const auto [slow, fast] = std::minmax(early.slope, late.slope);
    const bool changed =
        fast > kThresholds.unlike * std::max(slow, 0.0) && (fast - slow) * length > material;
    const bool is_pause =
        late.slope < early.slope && length < kThresholds.passing_share * span_of(curve);
    knee = changed && !is_pause ? i + 1 : 0;
  }
  return knee > 0 ? since_change(curve.subspan(knee), material) : curve;
}

// Shifts what came before a jump that happened once: one large allocation if `sign` is 1, one cache
// that was freed if it is -1. Returns when the jump was over, or 0 if there is none.
double remove_lone_jump(Curve& curve, double sign, double least) {
  if (curve.size() <= kThresholds.fewest_samples) return 0;
  std::vector<double> excess;  // of each interval over the usual rate
  for (size_t i = 1; i < curve.size(); ++i)
    excess.push_back((curve[i].y - curve[i - 1].y) / std::max(curve[i].t - curve[i - 1].t, 1e-9));
  const double usual = median(excess);
  for (size_t i = 0; i < excess.size(); ++i) {
    const double change = sign * (excess[i] - usual);
    excess[i] = change > std::abs(usual) / 2 ? change * (curve[i + 1].t - curve[i].t) : 0;
  }
  // A jump can straddle two intervals.
  const auto largest = static_cast<size_t>(std::ranges::max_element(excess) - excess.begin());
  const size_t first = largest - std::min<size_t>(largest, 1);
  const size_t end = std::min(largest + 2, excess.size());
  const auto jump = std::span(excess).subspan(first, end - first);
  const double size = std::accumulate(jump.begin(), jump.end(), 0.0);
  for (size_t i = 0; i < excess.size(); ++i) {
    if (i < first || i >= end) least = std::max(least, kThresholds.lone_jump * excess[i]);
  }
  if (size <= least) return 0;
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

// The fewer the samples, the more their scatter understates the noise.
bool stands_clear(const TrendFit& found, size_t samples) {
  const double few = std::max(kThresholds.ample_samples / 2 / static_cast<double>(samples), 1.0);
  return samples >= kThresholds.fewest_samples &&
         found.rise > kThresholds.rise_over_scatter * few * found.scatter;
}

// Few dots can lie near a line by chance, so the `noise` of the whole curve counts too.
bool is_very_clear(const TrendFit& found, double noise) {
  return found.rise > 2 * kThresholds.rise_over_scatter * std::max(found.scatter, noise);
}

// The power of the age by which the rate falls. It is under 1, so growth never ends, and it is
// believed as far as it fits better than a line.
GrowthCurve slowing_shape(Dots all) {
  GrowthCurve shape{.now = all.back().t, .age = std::max(span_of(all), 1e-3)};
  if (all.size() < kIntervals) return shape;
  const Curve dots = coarse(without_oldest(all, kThresholds.warm_up), kBendIntervals);
  const double of_line = fit(dots, shape).scatter;
  double least = of_line;
  double best = 0;
  for (const double exponent : {0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8}) {
    shape.exponent = exponent;
    const double left = fit(dots, shape).scatter;
    if (left < least) std::tie(least, best) = std::pair(left, exponent);
  }
  const double belief = (of_line / std::max(least, 1e-9) - kThresholds.unlike) /
                        (kThresholds.bend_gain - kThresholds.unlike);
  shape.exponent = best * std::clamp(belief, 0.0, 1.0);
  return shape;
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

TrendFit fit_floor(Dots floor, double material) {
  // Start-up and a later change are two bends, which one knee does not fit.
  Dots regime = since_change(floor, material);
  const Dots later = without_oldest(regime, kThresholds.oldest_share);
  if (const Dots changed = since_change(later, material); changed.size() < later.size())
    regime = changed;

  const Curve raw = coarse(regime, kIntervals);
  Curve mended = raw;
  const double noise = changes_of(raw).noise;
  const double least = std::max(material / 2, kThresholds.spike_over_noise * noise);
  const double drop_end = remove_lone_jump(mended, -1, least);
  const double mended_at = std::max(drop_end, remove_lone_jump(mended, 1, least));
  // A sudden change of rate also bends the whole curve, but leaves the part after it straight.
  const GrowthCurve bent = slowing_shape(floor);
  const auto better_fit = [&](Dots part) {
    return std::min({fit(part, {.now = bent.now}), fit(part, bent)},
                    [](auto& a, auto& b) { return a.scatter < b.scatter; });
  };
  // Steps hide changes of pace, so such a curve is fitted whole, with its largest step. So is a
  // noisy one, unless its newer part rises very clearly.
  const TrendFit whole = better_fit(without_oldest(mended, kThresholds.warm_up));
  const double smooth =
      std::clamp(2 - whole.scatter / std::max(whole.rise, 1.0) / kThresholds.roughness, 0.0, 1.0);
  const bool is_rough = smooth < 0.5 && stands_clear(whole, regime.size());
  const Dots dots = is_rough ? raw : mended;
  const Dots newer = without_oldest(dots, kThresholds.oldest_share);
  const TrendFit recent = better_fit(newer);
  const bool shows_pace = noise > recent.scatter / 2 && is_very_clear(recent, noise);
  const Dots window = shows_pace ? newer : without_oldest(dots, smooth * kThresholds.oldest_share);
  TrendFit found = better_fit(window);
  found.since = regime.front().t;
  found.holds_from = std::max(is_rough ? 0 : mended_at, window.front().t - span_of(window) / 8);

  // Teeth tilt a line too, but set no new highs. Noise does so now and then, but only slightly.
  const double gained = top_of(newer) - top_of(dots.first(dots.size() - newer.size() + 1));
  const bool is_slight = found.rise < 2 * material && !is_very_clear(found, noise);
  // Young jobs gain a little in fits as they warm up, so such a rise takes more samples.
  const bool warms_up = smooth < 1 && span_of(floor) < kThresholds.longest_import &&
                        found.rise < (1 - kThresholds.alike) * floor.back().y;
  const size_t samples = since(regime, window.front().t).size() / (warms_up ? 4 : 1);
  if (gained <= found.scatter || is_slight || !stands_clear(found, samples)) found.rise = 0;
  return found;
}

TrendFit fit_copies(Dots copies, double material) {
  Curve dots = coarse(without_oldest(copies, kThresholds.warm_up), kIntervals);
  // A full garbage collection copies many pages at once, and an agent restart misses some.
  for (const double sign : {1, -1}) remove_lone_jump(dots, sign, material / 2);
  if (!stands_clear(fit(dots, {.now = copies.back().t}), copies.size())) return {};
  // A long window shows the bend best, unless it holds the end of a faster pool as well.
  const TrendFit whole = fit_decay(dots, copies);
  const Dots later = without_oldest(dots, kThresholds.oldest_share);
  const TrendFit recent = fit_decay(later, copies);
  return fit(later, whole.curve).scatter > kThresholds.bend_gain * recent.scatter ? recent : whole;
}

// A pause lasts until the curve has gained a twentieth of its whole rise.
bool is_paused(Dots curve) {
  const double gain = (top_of(curve) - curve.front().y) / 20;
  Dot mark = curve.front();
  double longest = 0;
  for (size_t i = 1; i < curve.size(); ++i) {
    if (curve[i].y <= mark.y + gain) continue;
    if (mark.t > curve.front().t) longest = std::max(longest, curve[i - 1].t - mark.t);
    mark = curve[i];
  }
  return curve.back().t - mark.t >
         std::max(kThresholds.unlike * longest, kThresholds.passing_share * span_of(curve));
}

}  // namespace oomcast
