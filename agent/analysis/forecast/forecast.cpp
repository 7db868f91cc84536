#include "agent/analysis/forecast/forecast.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/forecast/model.h"
#include "agent/analysis/forecast/regime.h"
#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

constexpr double kForever = std::numeric_limits<double>::infinity();

void describe(const Model& model, const Components& parts, Projection& forecast) {
  const GrowthCurve& leading = model.copies.rate > model.leak.rate ? model.copies : model.leak;
  forecast.bytes_per_second = model.rate();
  forecast.shape = model.rate() == 0                              ? Shape::flat
                   : leading.decay > 0 || leading.exponent >= 0.5 ? Shape::saturating
                                                                  : Shape::linear;
  if (const double end = model.top_in(kForever); std::isfinite(end) && model.rate() > 0)
    forecast.plateau = end;
  const auto& peaks = model.peaks;
  const DomainPoint& now = parts.points.back();
  if (!peaks || peaks->swing < std::max(material_for(now), kThresholds.named_swing * now.used) ||
      (!peaks->fall_back && model.rate() == 0))
    return;
  forecast.shape = !peaks->fall_back                  ? Shape::staircase
                   : peaks->brief && parts.epoch == 0 ? Shape::spikes
                                                      : Shape::sawtooth;
  forecast.swing = peaks->swing;
  if (peaks->periodic) forecast.period = peaks->gap;
  if (model.rate() == 0) forecast.plateau = model.top;
}

// Growth that has only slowed is as old as the evidence.
double growing_since(const Model& model, const Components& parts) {
  const Dot& first = parts.floor.front();
  const Dot& change = since(Dots(parts.floor), model.since).front();
  return change.y - first.y > model.rate() * (change.t - first.t) ? first.t : model.since;
}

// Whether the curve has gone unusually long without a new high.
bool is_paused(Dots curve) {
  const double top = std::ranges::max(curve, {}, &Dot::y).y;
  const double near_top = top - (top - curve.front().y) * kThresholds.pause_gain;
  const double reached =
      std::ranges::find_if(curve, [&](const Dot& dot) { return dot.y >= near_top; })->t;
  return curve.back().t - reached > std::max(kThresholds.alarm_pauses * longest_pause(curve),
                                             kThresholds.slowdown_share * span_of(curve));
}

Projection project(DomainPoints job, const Bounds& bounds) {
  const Components parts(job, material_for(job.back()));
  Projection out{
      .started = parts.floor.front().t, .since = parts.points.front().t, .bounds = bounds};
  if (parts.points.size() < kThresholds.fewest_samples) {
    out.shape = parts.points.size() < job.size() ? Shape::startup : Shape::unknown;
    return out;
  }

  out.model = std::make_shared<Model>(model_of(parts, bounds));
  const Model& model = *out.model;
  out.growing = model.rate() > 0;
  out.since = model.since;
  out.growing_since = growing_since(model, parts);
  out.paused = model.copies.rate <= model.leak.rate + model.buffer.rate &&
               is_paused(since(Dots(parts.floor), model.since));
  out.buffer_filling = model.buffer.rate > model.leak.rate + model.copies.rate;
  out.top = model.top;
  out.copying = model.copies.rate > 0;
  if (model.copies.slows()) out.copies_to_come = model.copies.growth_in(kForever);
  describe(model, parts, out);
  return out;
}

}  // namespace

Projection Projector::update(DomainPoints job, const Bounds& bounds) {
  const DomainPoint& now = job.back();
  const double share = kThresholds.refit_share * (fitted_.growing ? 1 : 5);
  const bool serves = fitted_.model &&
                      now.t - fitted_.model->now < share * (now.t - fitted_.since) &&
                      std::abs(now.high - fitted_use_) < material_for(now) &&
                      (bounds.fill_rate > 0) == (fitted_.bounds.fill_rate > 0);
  if (!serves) {
    fitted_ = project(job, bounds);
    fitted_use_ = now.used;
  }
  return fitted_;
}

}  // namespace oomcast
