#include "agent/analysis/judge/outlook.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/forecast/model.h"
#include "agent/analysis/judge/thrashing.h"
#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

double highest_in(DomainPoints points) {
  return std::ranges::max_element(points, {}, &DomainPoint::high)->high;
}

// A projection beside one limit.
struct Prospect {
  DomainPoints job;
  const Projection& projection;
  const Model& model;
  double resized_at;  // estimates from before this time were for another limit
  const DomainPoint& now = job.back();
  DomainPoints past = job.first(job.size() - 1);
  double ceiling = std::max(now.capacity - projection.bounds.reserve, 1.0);  // where the kill comes
  double age = now.t - job.front().t;
  double seen = std::max(now.t - projection.since, 1e-3);  // the present growth or level
  double horizon = seen * std::min(kThresholds.farthest_reach, samples_since(projection.since));

  [[nodiscard]] double samples_since(double t) const {
    return static_cast<double>(samples_in(since(job, t)));
  }

  [[nodiscard]] DomainPoints before(DomainPoints last) const {
    return job.first(std::max<size_t>(job.size() - last.size(), 1));
  }

  // When the peaks, with `extra` on top of them, reach the limit. Empty beyond the horizon.
  [[nodiscard]] std::optional<double> crossing(const GrowthCurve& extra) const {
    const auto is_over = [&](double seconds) {
      return model.top_in(seconds) + extra.level + extra.growth_in(seconds) >= ceiling;
    };
    double early = 0;
    double late = is_over(0) ? 0 : horizon;
    if (!is_over(late)) return std::nullopt;
    while (late - early > std::max(late / 1000, 1e-3)) {
      const double middle = (early + late) / 2;
      (is_over(middle) ? late : early) = middle;
    }
    return late;
  }

  // From when on the next surge would reach the limit.
  [[nodiscard]] std::optional<double> surge_crossing() const {
    if (!model.surge) return std::nullopt;
    const double rate = model.surge->size_per_second;
    const double in_top = model.peaks ? model.peaks->height : 0;
    return crossing({.level = rate * (model.now - model.surge->start) - in_top, .rate = rate});
  }

  // The kill waits for the next peak after `seconds`, unless the floor gets there first.
  [[nodiscard]] double at_next_peak(double seconds) const {
    const Peaks peaks = model.peaks.value_or(Peaks{});
    if (!peaks.periodic) return seconds + std::min(peaks.gap / 2, model.longest_wait());
    const double since_last = std::min(model.now - peaks.last_t, peaks.gap);
    double wait = 0;
    // Far ahead it is in doubt which peak kills, so nearby answers are averaged.
    for (const double error : {-0.5, 0.0, 0.5}) {
      const double due =
          seconds * (1 + error * kThresholds.least_error) + since_last - peaks.top_delay;
      wait += (std::max(std::ceil(due / peaks.gap), 1.0) * peaks.gap - since_last - seconds) / 3;
    }
    return seconds + std::min(wait, model.longest_wait());
  }

  // The time left by the fit. Empty if that lies too far ahead for the evidence.
  [[nodiscard]] std::optional<double> fitted_seconds() const {
    if (!projection.growing) return std::nullopt;
    const auto steady = crossing({});
    const auto surge = surge_crossing();
    if (!steady && !surge) return std::nullopt;
    const double seconds = steady ? at_next_peak(*steady) : horizon;
    // Surges come ever more rarely, and the next is likely but not sure: it counts for two thirds.
    const double surged = surge ? *surge + kThresholds.passing_share * (age + *surge) : seconds;
    return (surged < seconds ? std::cbrt(surged * surged * seconds) : seconds) -
           (now.t - model.now);
  }

  // For how long a job must have been level to be believed: for the `usual` share of its life, or
  // longer near the limit. One that stands still there may only have been stopped by it.
  [[nodiscard]] double calm_seconds(double usual) const {
    const double over = std::max(now.used, model.top) / ceiling - kThresholds.near_share;
    const double near =
        std::clamp(over / (kThresholds.full_share - kThresholds.near_share), 0.0, 1.0);
    return std::min(std::max({usual * age, near * near * age, near * kThresholds.near_pause}), age);
  }

  // The time left if the high goes on rising as it has of late. Empty if it has not risen.
  [[nodiscard]] std::optional<double> seconds_at_recent_rate() const {
    const double span = calm_seconds(
        std::clamp(seen / age, kThresholds.passing_share, 2 * kThresholds.passing_share));
    const DomainPoints lately = since(job, now.t - span);
    const double rise = highest_in(lately) - highest_in(since(before(lately), now.t - 2 * span));
    if (rise <= material_at(now.used) / 10) return std::nullopt;
    return (ceiling - highest_in(lately)) * span / rise;
  }

  // Moves the last estimate only part of the way to `fresh`, unless the limit has changed.
  [[nodiscard]] double steadied(double fresh) const {
    const DomainPoint& last = past.empty() ? now : past.back();
    const double passed = now.t - last.t;
    // A fit can reach the limit before memory does. The kill then takes a sample at least.
    const double least = std::clamp(seen * (1 - now.used / ceiling), 0.0, passed);
    if (!last.forecast || last.forecast->seconds <= passed || fresh <= least ||
        std::abs(last.capacity - now.capacity) > material_at(now.used))
      return std::max(fresh, least);
    const double memory =
        std::min(kThresholds.steady_share * seen, kThresholds.passing_share * fresh);
    return std::max(
        fresh * std::pow((last.forecast->seconds - passed) / fresh, memory / (memory + passed)),
        least);
  }

  // What an estimate made at `point` would have been for the present limit, as a factor.
  [[nodiscard]] double stretch_of(const DomainPoint& point) const {
    if (point.t >= resized_at) return 1;
    return (now.capacity - point.used) / std::max(point.capacity - point.used, 1.0);
  }

  // How far the deadlines of the later half of the evidence lie from the present one, as the root
  // mean square of the logarithm of their ratio. A sample with no estimate counts as a factor of 2,
  // and so do all if the job has outlived a range in the later half of its life.
  [[nodiscard]] double drift(double seconds) const {
    const double worst = std::log(2.0);
    double squares = 0;
    double weights = 0;
    for (const DomainPoint& point : past.empty() ? past : since(past, now.t - age / 2)) {
      if (!point.forecast && point.t < resized_at) continue;  // that limit was too far for one
      const double stretch = stretch_of(point);
      if (point.forecast && point.t + stretch * point.forecast->latest < now.t) return worst;
      if (point.t < now.t - seen / 2) continue;
      const double ratio =
          point.forecast ? stretch * point.forecast->seconds / (now.t + seconds - point.t) : 0;
      const double error = ratio > 0 ? std::min(std::abs(std::log(ratio)), worst) : worst;
      squares += std::ldexp(error * error, point.level);
      weights += std::ldexp(1, point.level);
    }
    return weights > 0 ? std::sqrt(squares / weights) : worst;
  }

  [[nodiscard]] Countdown countdown(double fresh) const {
    const double seconds = steadied(fresh);
    const double spread = std::exp(std::hypot(kThresholds.least_error, drift(seconds)));
    const double wait = projection.growing ? model.longest_wait() / 2 : 0;
    const double surged =
        std::max(surge_crossing().value_or(seconds), kThresholds.passing_share / 2 * age);
    return {seconds, std::clamp(seconds / spread - wait, 0.0, surged),
            seconds * spread * (1 + kThresholds.reach_error * seconds / seen) + wait};
  }

  // By a rate that was measured on other processes, so it may be off by half.
  [[nodiscard]] std::optional<Countdown> countdown_after(const EarlierGrowth& earlier) const {
    const double seconds = std::max(ceiling - now.used, 0.0) / earlier.bytes_per_second;
    return Countdown{seconds, seconds / 2, 2 * seconds};
  }

  // Whether there would be too few samples until then for a new fit. The first sample after a
  // rescue may be from before it, and does not count.
  [[nodiscard]] bool is_too_soon_to_fit(double seconds) const {
    return !past.empty() &&
           seconds <= static_cast<double>(kThresholds.fewest_samples) * (now.t - past.back().t);
  }

  // Growth would have to be clearly faster to reach the limit sooner.
  [[nodiscard]] double safe_seconds() const {
    const double straight = (ceiling - model.top) / (kThresholds.unlike * model.rate());
    return std::clamp(straight - (now.t - model.now), 0.0, surge_crossing().value_or(horizon));
  }

  // Whether most of the growth came in a moment, only a moment ago. A moment is a few seconds, and
  // well under the share of the time that steady growth would take.
  [[nodiscard]] bool is_one_allocation() const {
    const DomainPoints grown = since(job, projection.growing_since);
    const auto reached = [&](double share) {
      const double level = std::lerp(grown.front().used, now.used, share);
      return std::ranges::find_if(grown, [&](auto& point) { return point.used >= level; })->t;
    };
    const double moment = std::min(kShortestGrowthSeconds, (now.t - grown.front().t) / 3);
    return reached(0.9) - reached(0.25) < moment && now.t - reached(0.9) < moment;
  }

  // Whether an estimate is near enough, for the growth that has been seen, to raise an alarm. One
  // that has moved about must be so much nearer, and one that has only just appeared must wait,
  // unless a new limit has brought it.
  [[nodiscard]] bool is_due(double seconds) const {
    const double few = samples_since(projection.growing_since) / kThresholds.ample_samples;
    const double near = kThresholds.alarm_reach * std::clamp(few, 1.0 / 3, 1.0) *
                        (now.t - projection.growing_since);
    const double lately = now.t - kThresholds.steady_share * seen;
    return !projection.paused && !is_one_allocation() && seconds <= near &&
           (resized_at > lately || since(past, lately).front().forecast) &&
           seconds * std::exp(drift(seconds) - kThresholds.least_error) <= near;
  }

  [[nodiscard]] bool is_full() const {
    const auto full = [&](auto& point) { return point.used >= kThresholds.full_share * ceiling; };
    return job.size() >= kThresholds.fewest_samples &&
           std::ranges::all_of(job.last(kThresholds.fewest_samples), full);
  }

  // Whether all growth has a known end, and that end is under the limit.
  [[nodiscard]] bool ends_in_time() const {
    const Bounds& bounds = projection.bounds;
    const double to_come = bounds.unfilled + (projection.copying ? bounds.still_shared : 0);
    return projection.growing && model.leak.rate == 0 && model.top + to_come < ceiling;
  }

  // It takes a long level stretch, or a known end to the growth, to say that a job fits.
  [[nodiscard]] bool is_settled() const {
    const Bounds& bounds = projection.bounds;
    const double span = model.buffer.rate > 0 ? age / 2 : calm_seconds(0.5);
    const DomainPoints level = since(job, now.t - span);
    if (model.leak.rate > 0 || samples_in(level) < kThresholds.level_samples ||
        projection.started > now.t - age / 2)
      return false;
    // A buffer that leaves room for another may be the first of many, so only its end will tell.
    if (model.buffer.rate > 0)
      return ends_in_time() && model.top + bounds.unfilled + bounds.buffer_size > ceiling;
    const double copied = projection.copying ? now.mean.copies - level.front().mean.copies : 0;
    const double highest = highest_in(level);
    // Epochs differ in length, so workers that are replaced set a new record now and then.
    const double record = std::max(highest - copied - highest_in(before(level)), 0.0);
    const double by_chance =
        model.respawns ? projection.swing.value_or(0) / kThresholds.patience : 0;
    if (record > material_at(now.used) + by_chance) return false;
    const double ahead = kThresholds.farthest_reach * span;
    const double copies = model.copies.decay > 0
                              ? std::min(model.copies.rate * ahead, bounds.still_shared)
                              : model.copies.growth_in(INFINITY);
    const double creep = model.creep * std::max(ahead, kThresholds.least_fit_seconds);
    return std::max(model.top, highest) + std::min(record, by_chance) + creep + copies +
               bounds.unfilled <
           kThresholds.full_share * ceiling;
  }

  // Whether there has been an estimate throughout the last third of the job's life.
  [[nodiscard]] bool has_stood() const {
    const DomainPoints lately = since(job, now.t - age / 3);
    return std::ranges::all_of(lately.first(lately.size() - 1),
                               [](auto& point) { return point.forecast.has_value(); });
  }
};

}  // namespace

bool is_out_of_reach(DomainPoints evidence) {
  const double low = std::ranges::min_element(evidence, {}, &DomainPoint::low)->low;
  const double high = highest_in(evidence);
  return high + 2 * kThresholds.farthest_reach * (high - low) < evidence.back().capacity;
}

Forecast OutlookJudge::judge(DomainPoints job, const Projection& projection,
                             const Circumstances& now) {
  const Model none;
  const Model& model = projection.model ? *projection.model : none;
  const int64_t limit = now.sample.is().requested ? now.sample.limit : 0;
  const bool resized = limit_ > 0 && limit > 0 && limit != limit_;
  // An alarm outlasts a raised limit only if it would be raised anew.
  const bool lingers = since_ && !(resized && limit > limit_);
  limit_ = limit;
  if (resized) resized_at_ = job.back().t;
  const Prospect prospect{job, projection, model, resized_at_};
  // memory.high and a disabled OOM killer stop a job without killing it.
  const bool stopped =
      now.shielded || (now.thrashing && (now.sample.high > 0 || now.sample.kill_disabled));
  const bool at_risk = !stopped && !prospect.ends_in_time();
  const bool full = prospect.is_full();
  const auto fitted = at_risk ? prospect.fitted_seconds() : std::nullopt;
  // Not knowing is no reason to end an alarm, nor to leave a job that has grown full without one.
  const bool guesses =
      at_risk && !fitted && model.buffer.rate == 0 && prospect.age > 0 && (since_ || full);
  const auto seconds = guesses ? prospect.seconds_at_recent_rate() : fitted;
  const auto left = seconds ? std::optional(prospect.countdown(*seconds)) : std::nullopt;

  // To outlast its time limit, a job must be safe for twice as long, unless its growth has been
  // seen for a fair part of that time.
  const auto time_limit = now.shielded || now.thrashing ? std::nullopt : now.seconds_left;
  const double until_end = time_limit.value_or(INFINITY);
  const auto safe =
      at_risk && projection.growing ? std::optional(prospect.safe_seconds()) : std::nullopt;
  const bool outlasts =
      safe > until_end * (until_end < kThresholds.patience * prospect.seen ? 1 : 2);
  const bool comes = left && !outlasts && (since_ || left->seconds <= until_end);

  const double reach = lingers ? kThresholds.clear_reach : kThresholds.alarm_reach;
  const bool by_fit =
      now.thrashing ||
      (comes && (since_ || full ? left->seconds <= reach * prospect.age
                                : prospect.is_due(std::max(*seconds, left->seconds))));
  const auto as_before =
      now.earlier && !by_fit && !stopped ? prospect.countdown_after(*now.earlier) : std::nullopt;
  const bool alarm = by_fit || (as_before && prospect.is_too_soon_to_fit(as_before->seconds));
  const auto kill = as_before ? as_before : comes && (alarm || fitted) ? left : std::nullopt;
  const bool settled = !kill && !alarm && !fitted && prospect.is_settled();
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
          .safe_seconds = kill || settled ? std::nullopt : safe,
          .job_seconds_left = time_limit};
}

}  // namespace oomcast
