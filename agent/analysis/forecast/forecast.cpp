#include "agent/analysis/forecast/forecast.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/forecast/components.h"
#include "agent/analysis/forecast/model.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

// Against the trend where it holds, and before that against the floor as it was.
std::vector<Residual> residuals_of(const Components& parts, const TrendFit& trend) {
  const DomainPoints all = parts.points;
  const DomainPoints points =
      since(all, std::lerp(all.front().t, all.back().t, kThresholds.warm_up));
  const auto floor_at = [&](const DomainPoint& point, double t) {
    return parts.smooth_part(point) + (point.mean.t >= trend.holds_from
                                           ? trend.curve.at(t)
                                           : since(Dots(parts.floor), t).front().y);
  };
  std::vector<Residual> residuals;
  residuals.reserve(points.size());
  for (size_t i = 0; i < points.size(); ++i) {
    const DomainPoint& point = points[i];
    const double after = std::min(points[std::min(i + 1, points.size() - 1)].low, point.used);
    residuals.push_back({point.t, point.mean.used - floor_at(point, point.mean.t),
                         point.high - floor_at(point, point.high_t), point.high_t, point.level > 0,
                         point.high - after});
  }
  return residuals;
}

// The largest sudden rise, if it looks like that of a table which doubles: it has no equal, and
// either a smaller one came before it, or a part of it was kept and the rest given back.
std::optional<Surge> growing_surge(DomainPoints points, double rate) {
  const double start = points.front().t;
  Curve rises;  // by the job's age
  std::vector<double> sizes;
  Dot largest;
  double kept = 0;
  for (size_t i = 2; i + 3 < points.size(); ++i) {
    const auto rise_to = [&](double t, double use) {
      return use - points[i - 2].used - rate * (t - points[i - 2].t);
    };
    const Dot rise{points[i].high_t - start, rise_to(points[i].high_t, points[i].high)};
    if (rise.t < kThresholds.warm_up * (points.back().t - start)) continue;
    rises.push_back(rise);
    sizes.push_back(std::abs(rise.y));
    if (rise.y > largest.y)
      std::tie(largest, kept) = std::pair(rise, rise_to(points[i + 3].t, points[i + 3].used));
  }
  if (largest.y <= std::max(kThresholds.least_surge * points.back().used,
                            kThresholds.spike_over_noise * median(sizes)))
    return std::nullopt;
  const double alike = kThresholds.alike;
  const auto is_part = [&](double size) {
    return size > (1 - alike) * largest.y && size < alike * largest.y;
  };
  bool grows = is_part(kept);
  for (const Dot& rise : rises) {
    const double age = rise.t / largest.t;
    if (std::abs(age - 1) <= 1 - alike) continue;
    if (rise.y > std::min(2 * age, alike) * largest.y) return std::nullopt;
    grows = grows || (age < 1 && is_part(rise.y));
  }
  return grows ? std::optional(Surge{start, largest.y / largest.t}) : std::nullopt;
}

// What a peak would reach now. A line through a rough curve can put that far above anything that
// has been seen, so an earlier high is carried forward only for as long as peaks are known to wait.
double top_now(const Components& parts, Residuals residuals, const GrowthCurve& floor,
               const Peaks& peaks) {
  const DomainPoint& now = parts.points.back();
  const double rate = std::max(floor.rate + peaks.growth, 0.0);
  const double wait = peaks.periodic ? now.t - parts.points.front().t : peaks.gap / 2;
  double seen = 0;
  for (const DomainPoint& point : parts.points)
    seen = std::max(
        seen, point.high - parts.smooth_part(point) + rate * std::min(now.t - point.high_t, wait));
  const double fitted = floor.level + std::max(usual_level(residuals, peaks.gap) + peaks.height,
                                               usual_level(residuals, 0));
  return std::min(fitted, seen) + parts.smooth_part(now);
}

Model model_of(const Components& parts, const TrendFit& floor, const Bounds& bounds,
               double material) {
  const double now = parts.points.back().t;
  const std::vector<Residual> residuals = residuals_of(parts, floor);
  Model model{.now = now,
              .creep = floor.rise > 0 ? floor.curve.rate : 0,
              .peaks = find_peaks(residuals, material)};
  // The edge of a true step lies half a step above the trend, and a wandering pace far nearer.
  if (model.peaks && !model.peaks->fall_back &&
      model.peaks->height < floor.curve.rate * model.peaks->gap / 5)
    model.peaks.reset();
  model.respawns = parts.epoch > 0;
  const Peaks peaks = model.peaks.value_or(Peaks{});
  model.top = top_now(parts, residuals, floor.curve, peaks);

  // Peaks can also grow on a level floor, as when each epoch's workers take more than the last.
  const double rate = floor.curve.rate + peaks.growth;
  const double tops_rise =
      peaks.growth > 0 ? rate * peaks.gap * static_cast<double>(peaks.count) : 0;
  if (floor.rise > material / 10 || tops_rise > kThresholds.rise_over_scatter * material) {
    model.leak = floor.curve;
    model.leak.rate = rate;
  }
  if (bounds.unfilled > 0 && bounds.fill_rate > model.leak.rate / 2) {
    const bool alone = bounds.fill_rate > kThresholds.alike * model.leak.rate;
    model.buffer = {
        .now = now, .rate = alone ? model.leak.rate : bounds.fill_rate, .bound = bounds.unfilled};
    model.leak.rate -= model.buffer.rate;
  }
  const TrendFit copies = parts.copies.empty() ? TrendFit{} : fit_copies(parts.copies, material);
  if (copies.rise > material / 10) model.copies = copies.curve;
  model.copies.bound = bounds.still_shared;
  if (model.leak.rate > 0 && peaks.growth == 0 && !peaks.have_recurred())
    model.surge = growing_surge(parts.points, model.rate());
  return model;
}

Shape shape_of(const Model& model, bool has_epochs, double material) {
  if (const auto& peaks = model.peaks; peaks && peaks->swing > 3 * material) {
    // Between spikes, memory is near its low most of the time.
    const bool brief = peaks->height > 2 * peaks->swing / 3 && !has_epochs;
    if (peaks->fall_back) return brief ? Shape::spikes : Shape::sawtooth;
    if (model.rate() > 0) return Shape::staircase;
  }
  if (model.rate() == 0) return Shape::flat;
  const GrowthCurve& leading = model.copies.rate > model.leak.rate ? model.copies : model.leak;
  return leading.decay > 0 || leading.exponent >= 0.5 ? Shape::saturating : Shape::linear;
}

Projection project(DomainPoints job, const Bounds& bounds) {
  const double material = material_at(job.back().used);
  const Components parts(job, material);
  const Dot& first = parts.floor.front();
  Projection out{.started = first.t, .since = parts.points.front().t, .bounds = bounds};
  if (parts.points.size() < kThresholds.fewest_samples) {
    out.shape = parts.points.size() < job.size() ? Shape::startup : Shape::unknown;
    return out;
  }
  const TrendFit floor = fit_floor(parts.floor, material);
  out.model = std::make_shared<Model>(model_of(parts, floor, bounds, material));
  const Model& model = *out.model;
  out.shape = shape_of(model, parts.epoch > 0, material);
  out.bytes_per_second = model.rate();
  out.growing = model.rate() > 0;
  out.top = model.top;
  const bool cycles =
      out.shape == Shape::staircase || out.shape == Shape::sawtooth || out.shape == Shape::spikes;
  if (model.leak.rate == 0 && (out.growing || cycles)) out.plateau = model.top_in(INFINITY);
  if (const auto& peaks = model.peaks; peaks && cycles) {
    out.swing = peaks->swing;
    if (peaks->periodic && peaks->have_recurred()) out.period = peaks->gap;
  }

  const bool mostly_copies = model.copies.rate > model.leak.rate + model.buffer.rate;
  out.since = mostly_copies ? parts.copies.front().t : floor.since;
  const Dots steady = since(Dots(parts.floor), out.since);
  const bool slowed = steady.front().y - first.y > model.rate() * (steady.front().t - first.t);
  out.growing_since = slowed ? first.t : out.since;
  out.paused = !mostly_copies && is_paused(steady);
  out.copying = model.copies.rate > 0;
  if (model.copies.decay > 0) out.copies_to_come = model.copies.growth_in(INFINITY);
  out.buffer_filling = model.buffer.rate > model.leak.rate + model.copies.rate;
  return out;
}

}  // namespace

Projection Projector::update(DomainPoints job, const Bounds& bounds) {
  const DomainPoint& now = job.back();
  const double share = kThresholds.steady_share * (fitted_.growing ? 1.0 / 3 : 1);
  const bool serves = fitted_.model &&
                      now.t - fitted_.model->now < share * (now.t - fitted_.since) &&
                      std::abs(now.high - fitted_use_) < material_at(now.used) &&
                      bounds.buffer_size == fitted_.bounds.buffer_size &&
                      (bounds.fill_rate > 0) == (fitted_.bounds.fill_rate > 0);
  if (!serves) {
    fitted_ = project(job, bounds);
    fitted_use_ = now.used;
  }
  return fitted_;
}

}  // namespace oomcast
