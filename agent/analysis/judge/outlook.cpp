#include "agent/analysis/judge/outlook.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/forecast/model.h"
#include "agent/analysis/judge/thrashing.h"
#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

// A projection beside one limit.
class Prospect {
 public:
  Prospect(DomainPoints job, const Projection& projection)
      : job_(job), projection_(projection), model_(projection.model.get()) {}

  [[nodiscard]] bool is_full() const {
    const auto full = [&](auto& point) { return point.used >= kThresholds.full_share * ceiling_; };
    return job_.size() >= kThresholds.fewest_samples &&
           std::ranges::all_of(job_.last(kThresholds.fewest_samples), full);
  }

  // Whether all growth has a known end, and that end is under the limit.
  [[nodiscard]] bool ends_in_time() const {
    const Bounds& bounds = projection_.bounds;
    const double to_come = bounds.unfilled + (projection_.copying ? bounds.still_shared : 0);
    return projection_.growing && model_->leak.rate == 0 && projection_.top + to_come < ceiling_;
  }

  // The time left by the fit. Empty if that lies too far ahead for the evidence.
  [[nodiscard]] std::optional<double> fitted_seconds() const {
    if (!projection_.growing) return std::nullopt;
    const auto seconds = model_->seconds_to(ceiling_, horizon());
    if (!seconds) return std::nullopt;
    // A fit that is at the limit when memory is not has been proved early.
    const double highest = highest_of(since(job_, now_.t - seen() / 4));
    return std::max(*seconds - (now_.t - model_->now),
                    std::min((ceiling_ - highest) / model_->rate(), seen() * 0.1) * 0.5);
  }

  // The time left if the high goes on rising as it has of late. Not knowing is no reason to end an
  // alarm, so this keeps one standing while there is no fit.
  [[nodiscard]] std::optional<double> seconds_at_recent_rate() const {
    const double span = calm_share(0.4) * age();
    const DomainPoints lately = since(job_, now_.t - span);
    const DomainPoints before =
        since(job_.first(std::max<size_t>(job_.size() - lately.size(), 1)), now_.t - 2 * span);
    const double rise = highest_of(lately) - highest_of(before);
    if (rise < kThresholds.least_rise * now_.used) return std::nullopt;
    return std::max(ceiling_ - highest_of(lately), 0.0) * span / rise;
  }

  [[nodiscard]] Countdown countdown(double fresh) const {
    const double seconds = steadied(fresh);
    const double error = std::hypot(kThresholds.least_error, 1 * drift(now_.t + seconds));
    const double wait = projection_.growing ? model_->longest_wait() / 2 : 0;
    return {seconds, std::max(seconds * std::exp(-error) - wait, 0.0),
            seconds * std::exp(error) * (1 + 0.15 * seconds / seen()) + wait};
  }

  // Growth would have to be half as fast again to reach the limit sooner.
  [[nodiscard]] double safe_seconds() const {
    return std::clamp((ceiling_ - projection_.top) / (1.5 * model_->rate()), 0.0, horizon());
  }

  // Whether an estimate is near enough, for the growth that has been seen, to raise an alarm.
  [[nodiscard]] bool is_due(const Countdown& left) const {
    const double grown_for = now_.t - projection_.growing_since;
    const auto samples = static_cast<double>(samples_in(since(job_, projection_.growing_since)));
    const double near = kThresholds.alarm_reach * grown_for *
                        std::clamp(samples / kThresholds.alarm_samples, 1.0 / 3, 1.0);
    const DomainPoints held = since(job_, now_.t - kThresholds.steady_share * grown_for);
    const auto was_near = [&](auto& point) {
      return point.forecast && point.forecast->seconds <= near;
    };
    return !projection_.paused && left.seconds <= near &&
           (held.size() == 1 || was_near(held.front()));
  }

  // It takes a long level stretch, or a known end to the growth, to say that a job fits.
  [[nodiscard]] bool is_settled() const {
    if (model_ == nullptr || model_->leak.rate > 0) return false;
    const Bounds& bounds = projection_.bounds;
    const bool filling = model_->buffer.rate > 0;
    const double span = age() * (filling ? 0.5 : calm_share(0.5));
    const DomainPoints level = since(job_, now_.t - span);
    if (samples_in(level) < kThresholds.level_samples || projection_.started > now_.t - age() / 2)
      return false;
    // A buffer that leaves room for another may be the first of many, so only its end will tell.
    if (filling)
      return ends_in_time() && projection_.top + bounds.unfilled + bounds.buffer_size > ceiling_;
    if (rise_over(level) > kThresholds.material * now_.used) return false;
    const double ahead = std::max(kThresholds.farthest_reach * span, kThresholds.least_fit_seconds);
    const double copies = std::min(model_->copies.rate * ahead * 0.15, bounds.still_shared);
    return std::max(projection_.top, highest_of(level)) + model_->creep * ahead + copies +
               bounds.unfilled <
           kThresholds.full_share * ceiling_;
  }

  // Whether there has been an estimate throughout the last third of the job's life.
  [[nodiscard]] bool has_stood() const {
    const DomainPoints lately = since(job_, now_.t - age() / 3);
    return std::ranges::all_of(lately.first(lately.size() - 1),
                               [](auto& point) { return point.forecast.has_value(); });
  }

  [[nodiscard]] double age() const { return now_.t - job_.front().t; }
  [[nodiscard]] double seen() const { return std::max(now_.t - projection_.since, 1e-3); }

 private:
  static double highest_of(DomainPoints points) {
    return std::ranges::max_element(points, {}, &DomainPoint::high)->high;
  }

  // How far the high has risen in `last`, the end of the history, apart from copy-on-write.
  [[nodiscard]] double rise_over(DomainPoints last) const {
    const double copied = projection_.copying ? now_.mean.copies - last.front().mean.copies : 0;
    return highest_of(last) - highest_of(job_.first(job_.size() - last.size() + 1)) - copied;
  }

  [[nodiscard]] double horizon() const {
    const auto samples = static_cast<double>(samples_in(since(job_, projection_.since)));
    return seen() * std::min(kThresholds.farthest_reach, samples);
  }

  // The share of its life for which a job must have been level to be believed. It is `usual` far
  // from the limit. A job that stands still at its limit has been stopped, so there it is 1.
  [[nodiscard]] double calm_share(double usual) const {
    const double nearness = (now_.used / ceiling_ - kThresholds.near_share) /
                            (kThresholds.full_share - kThresholds.near_share);
    return std::lerp(usual, 1.0, std::clamp(nearness, 0.0, 1.0));
  }

  // Moves the last estimate only part of the way to `fresh`, unless the limit has changed.
  [[nodiscard]] double steadied(double fresh) const {
    if (job_.size() < 2) return fresh;
    const DomainPoint& last = job_[job_.size() - 2];
    const double passed = now_.t - last.t;
    if (!last.forecast || last.forecast->seconds <= passed ||
        std::abs(last.capacity - now_.capacity) > material_for(now_))
      return fresh;
    const double memory = 0.03 * std::min(seen(), 100 * fresh);
    return fresh * std::pow((last.forecast->seconds - passed) / std::max(fresh, 1e-3),
                            memory / (memory + passed));
  }

  // How far the deadlines of the later half of the evidence lie from the present one, as the root
  // mean square of the logarithm of their ratio. A sample with no estimate counts as a factor of 2,
  // and so do all if the job has outlived one of their ranges.
  [[nodiscard]] double drift(double deadline) const {
    const double worst = std::log(2.0);
    double squares = 0;
    double weights = 0;
    for (const DomainPoint& point :
         since(job_.first(job_.size() - (job_.size() > 1 ? 1 : 0)), now_.t - age() / 2)) {
      if (point.forecast && point.t + point.forecast->latest < now_.t) return worst;
      if (point.t < now_.t - seen() / 2) continue;
      const double ratio = point.forecast ? point.forecast->seconds / (deadline - point.t) : 0;
      const double error = ratio > 0 ? std::min(std::abs(std::log(ratio)), worst) : worst;
      squares += std::ldexp(error * error, point.level);
      weights += std::ldexp(1, point.level);
    }
    return weights > 0 ? std::sqrt(squares / weights) : worst;
  }

  DomainPoints job_;
  const Projection& projection_;
  const Model* model_;
  const DomainPoint& now_ = job_.back();
  double ceiling_ = now_.capacity - projection_.bounds.reserve;  // where the kill comes
};

}  // namespace

Forecast OutlookJudge::judge(DomainPoints job, const Projection& projection,
                             const Circumstances& now) {
  const Prospect prospect(job, projection);
  // memory.high and a disabled OOM killer stop a job without killing it.
  const bool can_be_killed =
      !now.shielded && !(now.thrashing && (now.sample.high > 0 || now.sample.kill_disabled));
  const bool at_risk = can_be_killed && !prospect.ends_in_time();
  const bool full = prospect.is_full();
  const auto fitted = at_risk ? prospect.fitted_seconds() : std::nullopt;
  const auto seconds =
      at_risk && !fitted && (since_ || full) ? prospect.seconds_at_recent_rate() : fitted;
  const auto left = seconds ? std::optional(prospect.countdown(*seconds)) : std::nullopt;

  // To outlast its time limit, a job must be safe for twice as long, unless its growth has been
  // seen for a fair part of that time.
  const bool unbounded = at_risk && projection.growing;
  const double safe = unbounded ? prospect.safe_seconds() : 0;
  const double until_end =
      can_be_killed && !now.thrashing ? now.seconds_left.value_or(INFINITY) : INFINITY;
  const bool outlasts = safe > until_end * (until_end < 4 * prospect.seen() ? 1 : 2);
  const bool in_time = left && !outlasts && (since_ || left->seconds <= until_end);
  const bool settled = !left && !now.thrashing && prospect.is_settled();

  const bool alarm =
      now.thrashing ||
      (in_time && (since_ || full ? left->seconds <= kThresholds.clear_reach * prospect.age()
                                  : prospect.is_due(*left)));
  const auto kill = in_time && (alarm || fitted) ? left : std::nullopt;
  const bool fits = (settled || outlasts) && !is_short_of_clean_pages(now.sample);
  since_ = alarm ? std::optional(since_.value_or(job.back().t)) : std::nullopt;
  return {.kill = kill,
          .shape = now.starting ? Shape::startup : projection.shape,
          .bytes_per_second = projection.bytes_per_second,
          .plateau = projection.plateau,
          .period = projection.period,
          .swing = projection.swing,
          .outlook = kill   ? Outlook::kill
                     : fits ? Outlook::fits
                            : Outlook::unknown,
          .alarm = alarm,
          .tentative = !alarm && !(kill && prospect.has_stood()),
          .until_job_ends = fits && !settled,
          .safe_seconds = unbounded && !kill && !settled ? std::optional(safe) : std::nullopt,
          .job_seconds_left = std::isinf(until_end) ? std::nullopt : now.seconds_left};
}

}  // namespace oomcast
