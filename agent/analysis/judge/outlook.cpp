#include "agent/analysis/judge/outlook.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/forecast/range.h"
#include "agent/analysis/judge/thrashing.h"
#include "agent/analysis/judge/time_limit.h"
#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

double age_of(DomainPoints job) {
  return job.back().t - job.front().t;
}

// The highest use in this last share of the job's age.
double highest_in(DomainPoints job, double share) {
  return std::ranges::max(since(job, job.back().t - share * age_of(job)), {}, &DomainPoint::high)
      .high;
}

// The time left that keeps an alarm standing. Empty if the alarm ends.
std::optional<Countdown> standing_estimate(DomainPoints job, const Projection& projection) {
  const double farthest = kThresholds.clear_reach * age_of(job);
  const Forecast& forecast = projection.forecast;
  if (forecast.outlook == Outlook::fits) return std::nullopt;
  if (forecast.kill) return forecast.kill->seconds <= farthest ? forecast.kill : std::nullopt;

  // Not knowing is no reason to end an alarm, so memory is taken to go on as it has of late.
  const double now = job.back().t;
  const double lately = highest_in(job, 0.25);
  // A job that stands still at its limit has not stopped growing, but has been stopped.
  const bool at_limit = lately >= kThresholds.full_share * projection.ceiling;
  if (projection.stalled && !at_limit) return std::nullopt;
  const DomainPoint& early =
      at_limit ? job.front() : since(job, now - kThresholds.resume_share * age_of(job)).front();
  if (lately <= early.used || now <= early.t) return std::nullopt;
  const double seconds =
      std::max(projection.ceiling - lately, 0.0) * (now - early.t) / (lately - early.used);
  return seconds <= farthest ? std::optional(with_range(seconds, job, 0)) : std::nullopt;
}

}  // namespace

bool OutlookJudge::is_due(double now, const Projection& projection) {
  const auto& kill = projection.forecast.kill;
  const auto samples = static_cast<double>(projection.samples);
  const double share = std::clamp(samples / kThresholds.alarm_samples * kThresholds.alarm_reach,
                                  kThresholds.least_alarm_reach, kThresholds.alarm_reach);
  const bool near =
      kill && kill->seconds <= share * (now - projection.growing_since) && !projection.paused;
  // Under heavy noise the estimate comes and goes, so a sample without one only undoes one with it.
  near_samples_ = near ? near_samples_ + 1 : kill ? 0 : std::max(near_samples_ - 1, 0);
  return near && near_samples_ > std::floor(kThresholds.alarm_hold * samples);
}

// Noise tilts the fit of a level curve one way and the other, which is no evidence against `fits`.
void OutlookJudge::hold_all_clear(DomainPoints job, Projection& projection) {
  Forecast& forecast = projection.forecast;
  const DomainPoint& now = job.back();
  const double margin = kThresholds.new_growth * material_for(now);
  // Growth that a tighter limit would stop first has no estimate, but it does not fit either.
  const bool in_doubt = forecast.kill || since_ || std::isinf(projection.ceiling);
  if (forecast.outlook == Outlook::fits) {
    all_clear_ = {now.capacity,
                  std::max(highest_in(job, kThresholds.level_share), projection.top) + margin};
  } else if (all_clear_ && !in_doubt && now.high <= all_clear_->below &&
             now.capacity >= all_clear_->capacity - margin) {
    forecast.outlook = Outlook::fits;
  } else {
    all_clear_.reset();
  }
}

void OutlookJudge::update(DomainPoints job, bool thrashing, Projection& projection) {
  Forecast& forecast = projection.forecast;
  const double now = job.back().t;
  const bool due = is_due(now, projection);
  if (thrashing || (due && !since_)) {
    since_ = since_.value_or(now);
  } else if (since_) {
    if (const auto kill = standing_estimate(job, projection)) {
      forecast.kill = kill;
      forecast.outlook = Outlook::kill;
    } else {
      since_.reset();
    }
  }
  forecast.alarm = since_.has_value();
  hold_all_clear(job, projection);
}

Forecast OutlookJudge::judge(DomainPoints job, Projection projection, const Circumstances& now) {
  const DomainSample& sample = now.sample;
  const double t = job.back().t;
  Forecast& forecast = projection.forecast;
  if (now.starting) forecast.shape = Shape::startup;
  // memory.high and a disabled OOM killer stop a job without killing it.
  if (now.shielded || (now.thrashing && (sample.high > 0 || sample.kill_disabled))) {
    if (forecast.kill) forecast.outlook = Outlook::unknown;
    forecast.kill.reset();
    projection.ceiling = INFINITY;
  }
  if (now.seconds_left && !now.shielded && !now.thrashing)
    apply_time_limit(*now.seconds_left, t, since_.has_value(), projection);
  update(job, now.thrashing, projection);
  const DomainPoints lately = since(job, t - kThresholds.tentative_share * age_of(job));
  forecast.tentative =
      !forecast.alarm &&
      (!forecast.kill || std::ranges::any_of(lately.first(lately.size() - 1),
                                             [](auto& point) { return !point.forecast; }));
  if (forecast.outlook == Outlook::fits && is_short_of_clean_pages(sample))
    forecast.outlook = Outlook::unknown;
  return forecast;
}

}  // namespace oomcast
