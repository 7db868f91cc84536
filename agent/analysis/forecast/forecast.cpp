#include "agent/analysis/forecast/forecast.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/forecast/model.h"
#include "agent/analysis/forecast/range.h"
#include "agent/analysis/forecast/regime.h"
#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

constexpr double kForever = std::numeric_limits<double>::infinity();

void describe(const Model& model, const Components& parts, Forecast& forecast) {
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

// It takes a long level stretch, or a known end to the growth, to say that a job fits. Slowing is
// no proof of an end and a jump may recur, so here all recent growth is taken to go on.
bool fits(const Model& model, const Components& parts, const Bounds& bounds, DomainPoints job) {
  const DomainPoint& now = job.back();
  const double from = now.t - kThresholds.level_share * (now.t - job.front().t);
  const DomainPoints level = since(job, from);
  if (samples_in(level) < kThresholds.level_samples || parts.points.front().t > from) return false;
  // A buffer that leaves room for another may be the first of many, so only its end will tell.
  if (model.buffer.rate > 0 && model.top + bounds.unfilled + bounds.buffer_size < now.capacity)
    return false;
  const Curve floor = coarse(since(Dots(parts.floor), from), kThresholds.level_samples);
  const Line line = fitted_line(floor);
  // A jump can be too recent to move the medians.
  if (parts.floor.back().y - line.at(now.t) > material_for(now)) return false;
  const double rate =
      model.buffer.rate > 0 ? model.leak.rate : std::max(line.slope, model.leak.rate);
  const double span = now.t - from;
  const double ahead = std::max(kThresholds.farthest_reach * span, kThresholds.least_fit_seconds);
  const double growth =
      rate * ahead * (model.leak.rate > 0 && !model.leak.slows() ? kThresholds.leak_caution : 1);
  const double copies =
      std::min(model.copies.rate * ahead * kThresholds.copy_caution, bounds.still_shared);
  const double highest = std::max(model.top, std::ranges::max(level, {}, &DomainPoint::high).high);
  // Noise can hide growth of about its own size in each such span.
  const double hidden =
      model.buffer.rate > 0 ? 0 : kThresholds.farthest_reach / 2 * scatter(floor, line);
  return highest + hidden + growth + copies + bounds.unfilled <
         (1 - kThresholds.fit_margin) * now.capacity;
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

bool still_serves(const Projection& projection, const DomainPoint& at, const DomainPoint& now) {
  const double passed = now.t - at.t;
  const double evidence = now.t - projection.since;
  const double moved = std::abs(now.used - at.used) + std::abs(now.capacity - at.capacity);
  if (moved >= material_for(now) / 2) return false;
  if (passed < kThresholds.refit_share * evidence) return true;
  const double reach = moved / passed * evidence * kThresholds.farthest_reach;
  return !projection.forecast.kill && reach < (now.capacity - now.used) / 2 &&
         passed < std::min(kThresholds.calm_refit_share * evidence, kThresholds.calm_refit_seconds);
}

}  // namespace

double material_for(const DomainPoint& now) {
  return std::max(kThresholds.material_room * (now.capacity - now.used),
                  kThresholds.material_use * now.used);
}

Projection project(DomainPoints job, const Bounds& bounds) {
  const Components parts(job, material_for(job.back()));
  const DomainPoint& now = job.back();
  const double ceiling = now.capacity - bounds.reserve;
  Projection out{
      .started = parts.floor.front().t, .since = parts.points.front().t, .ceiling = ceiling};
  if (parts.points.size() < kThresholds.fewest_samples) {
    out.forecast.shape = parts.points.size() < job.size() ? Shape::startup : Shape::unknown;
    return out;
  }

  const Model model = model_of(parts, bounds);
  const DomainPoints basis = since(job, model.since);
  out.growing = model.rate() > 0;
  out.since = model.since;
  out.growing_since = growing_since(model, parts);
  out.samples = samples_in(since(job, out.growing_since));
  out.paused = model.copies.rate <= model.leak.rate + model.buffer.rate &&
               is_paused(since(Dots(parts.floor), model.since));
  const double gained = parts.floor.back().y - parts.floor.front().y;
  out.stalled =
      out.paused && is_paused(parts.floor) && model.floor.scatter < kThresholds.pause_gain * gained;
  out.buffer_filling = model.buffer.rate > model.leak.rate + model.copies.rate;
  out.top = model.top;
  out.copying = model.copies.rate > 0;
  if (model.copies.slows()) out.copies_to_come = model.copies.growth_in(kForever);
  describe(model, parts, out.forecast);

  const double horizon = (now.t - model.since) * std::min(kThresholds.farthest_reach,
                                                          static_cast<double>(samples_in(basis)));
  if (const auto seconds = out.growing ? seconds_to_kill(model, ceiling, horizon) : std::nullopt) {
    out.forecast.outlook = Outlook::kill;
    out.forecast.kill = with_range(*seconds, basis, model.longest_wait());
  } else if (fits(model, parts, bounds, job)) {
    out.forecast.outlook = Outlook::fits;
  }
  return out;
}

Projection Projector::update(DomainPoints job, const Bounds& bounds) {
  const DomainPoint& now = job.back();
  if (!fit_ || !still_serves(fit_->projection, fit_->at, now)) fit_ = {project(job, bounds), now};
  Projection projection = fit_->projection;
  if (auto& kill = projection.forecast.kill) kill = kill->after(now.t - fit_->at.t);
  return projection;
}

}  // namespace oomcast
