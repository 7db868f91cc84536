#include "agent/analysis/forecast/model.h"

#include <cmath>

#include "agent/analysis/forecast/regime.h"
#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

// Against the trend since `from`, and before that against the floor as it was.
std::vector<Residual> residuals_of(const Components& parts, const GrowthCurve& trend, double from) {
  const DomainPoints all = parts.points;
  const DomainPoints points =
      since(all, all.front().t + kThresholds.oldest_share / 4 * (all.back().t - all.front().t));
  std::vector<Residual> residuals;
  residuals.reserve(points.size());
  for (size_t i = 0; i < points.size(); ++i) {
    const DomainPoint& point = points[i];
    const double smooth = parts.smooth_part(point);
    const double after =
        i + 1 < points.size() ? std::min(points[i + 1].low, point.used) : point.used;
    Residual& residual = residuals.emplace_back(Residual{
        point.t, point.mean.used - smooth, point.high - smooth, point.high_t, point.high - after});
    if (point.mean.t >= from) {
      residual.mean -= trend.at(point.mean.t);
      residual.high -= trend.at(point.high_t);
    } else {
      residual.mean -= since(Dots(parts.floor), point.mean.t).front().y;
      residual.high -= since(Dots(parts.floor), point.t).front().y;
    }
  }
  return residuals;
}

void add_peaks(Model& model, const Components& parts) {
  const DomainPoint& now = parts.points.back();
  GrowthCurve& floor = model.floor.curve;
  const double from = model.floor.holds_from;
  auto residuals = residuals_of(parts, floor, from);
  model.peaks = find_peaks(residuals, model.floor, material_for(now));
  // A line through a cycle depends on where the window cuts it. One through its tops does not.
  if (model.peaks && model.peaks->slope != 0 && !floor.slows()) {
    floor.rate += model.peaks->slope;
    model.floor.rise = floor.rate * (now.t - from);
    model.floor.rising = floor.rate > 0;
    residuals = residuals_of(parts, floor, from);
    model.peaks = find_peaks(residuals, model.floor, material_for(now));
  }
  model.top = floor.level + parts.smooth_part(now) +
              (model.peaks ? usual_level(residuals, model.peaks->gap) + model.peaks->height
                           : usual_level(residuals, 0));
}

// The kill waits for the next peak after `seconds`, unless the floor gets there first.
double at_next_peak(const Model& model, double seconds) {
  if (!model.peaks) return seconds;
  const Peaks& peaks = *model.peaks;
  double wait = peaks.gap / 2;
  if (peaks.periodic) {
    // Far ahead it is in doubt which peak kills, so nearby answers are averaged.
    const double since_last = std::min(model.now - peaks.last_t, peaks.gap);
    wait = 0;
    for (const double error : {-0.5, 0.0, 0.5}) {
      const double due =
          seconds * (1 + error * kThresholds.least_error) + since_last - peaks.top_delay;
      wait += (std::max(std::ceil(due / peaks.gap), 1.0) * peaks.gap - since_last - seconds) / 3;
    }
  }
  return std::max(seconds + std::min(wait, model.longest_wait()), 0.0);
}

}  // namespace

Model model_of(const Components& parts, const Bounds& bounds) {
  const DomainPoint& now = parts.points.back();
  const double material = material_for(now);
  const Dots regime = current_regime(parts.floor, material);
  Model model{
      .now = now.t, .floor = fit_floor(parts.floor, regime, material), .since = regime.front().t};
  const auto rises = [&](const TrendFit& fit) {
    return fit.rising && fit.rise > kThresholds.least_rise * now.used;
  };
  if (model.floor.rising) model.creep = model.floor.curve.rate;
  model.floor.rising = rises(model.floor);
  add_peaks(model, parts);
  if (rises(model.floor)) model.leak = model.floor.curve;
  if (bounds.unfilled > 0 && bounds.fill_rate > model.leak.rate / 2) {
    const bool alone = bounds.fill_rate > kThresholds.buffer_share * model.leak.rate;
    model.buffer = {
        .now = now.t, .rate = alone ? model.leak.rate : bounds.fill_rate, .bound = bounds.unfilled};
    model.leak.rate -= model.buffer.rate;
  }
  if (parts.copies.empty()) return model;
  const TrendFit copies = fit_copies(parts.copies, material);
  if (rises(copies)) {
    model.copies = copies.curve;
    model.copies.bound = bounds.still_shared;
    if (model.copies.rate > model.leak.rate + model.buffer.rate)
      model.since = parts.copies.front().t;
  }
  return model;
}

double material_for(const DomainPoint& now) {
  return kThresholds.material * now.used;
}

std::optional<double> Model::seconds_to(double ceiling, double horizon) const {
  const Model& model = *this;
  if (model.top_in(horizon) < ceiling) return std::nullopt;
  double early = 0;
  double late = model.top >= ceiling ? 0 : horizon;
  while (late - early > std::max(late / 1000, 1e-3)) {
    const double middle = (early + late) / 2;
    (model.top_in(middle) < ceiling ? early : late) = middle;
  }
  return at_next_peak(model, late);
}

}  // namespace oomcast
