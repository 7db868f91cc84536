#include "agent/analysis/forecast.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/cycles.h"
#include "agent/analysis/history.h"
#include "agent/analysis/regime.h"

namespace oomcast {
namespace {

constexpr size_t kFewestPoints = 5;
constexpr size_t kFewestAtStartup = 7;
constexpr size_t kFewestIrregularTops = 8;
constexpr double kTallSpike = 0.15;  // of what is in use; lower ones count only if they keep time
// The kill comes a little short of the limit, by what the kernel and the job's code still need.
constexpr double kLimitError = 0.003;
// A new forecast must also hold if growth turns out this many errors lower.
constexpr double kNewForecastSigmas = 0.4;
// A forecast reaches ahead by the length of its evidence times its number of points, up to this.
constexpr double kFarthestReach = 40;
constexpr double kStandingReach = 1.5;
constexpr double kRangeSigmas = 1.6;
constexpr double kBeatDrift = 0.02;  // no job keeps time better than this
constexpr double kLatestFactor = 4;  // where the low estimate never reaches the limit

// The first time at which `growth(seconds)` reaches `room`, up to `horizon`.
template <typename Function>
std::optional<double> time_to_fill(double room, double horizon, Function growth) {
  if (room <= 0) return 0;
  double late = horizon / 4096;
  while (growth(late) < room) {
    if (late >= horizon) return std::nullopt;
    late *= 4;
  }
  double early = 0;
  while (late - early > late / 1000 && late > 1e-3) {
    const double middle = (early + late) / 2;
    (growth(middle) < room ? early : late) = middle;
  }
  return (early + late) / 2;
}

template <typename Function>
std::optional<Countdown> countdown(double level, double capacity, double horizon, bool standing,
                                   Function estimate) {
  const auto at = [&](double sigmas, double until) {
    return time_to_fill(capacity - level, until, [&](double seconds) {
      const Estimate growth = estimate(seconds);
      return growth.bytes + sigmas * std::hypot(growth.error, kLimitError * capacity);
    });
  };
  const auto seconds = at(0, horizon);
  if (!seconds || (!standing && !at(-kNewForecastSigmas, horizon))) return std::nullopt;
  const double limit = kLatestFactor * std::max(*seconds, 1e-3);
  return Countdown{*seconds, std::min(at(kRangeSigmas, horizon).value_or(0), *seconds),
                   std::max(at(-kRangeSigmas, limit).value_or(limit), *seconds)};
}

double reach(double span, size_t points, bool standing) {
  return span * std::min(static_cast<double>(points), kFarthestReach) *
         (standing ? kStandingReach : 1);
}

template <typename Value>
Curve curve_of(DomainPoints points, Value value) {
  Curve curve;
  curve.reserve(points.size());
  for (const DomainPoint& point : points) curve.push_back({point.t, value(point)});
  return curve;
}

// Copies only add up while the same processes live.
DomainPoints since_cow_last_fell(DomainPoints points) {
  size_t first = points.size() - 1;
  while (first > 0 && points[first - 1].parts.cow * 0.98 <= points[first].parts.cow) --first;
  return points.subspan(first);
}

// Where memory ripples, a crest reaches the limit first: the highest recent point, carried forward.
double crest(DomainPoints points, double rate) {
  constexpr size_t kRecent = 12;
  double level = 0;
  double next = points.back().used;
  for (size_t age = 0; age < std::min(points.size(), kRecent); ++age) {
    const DomainPoint& point = points[points.size() - 1 - age];
    if (point.high > next) level = std::max(level, point.high + rate * (points.back().t - point.t));
    next = point.used;
  }
  return level;
}

// COW and the rest follow different laws, so each gets its own fit and the two are added.
// A rise counts only if it is well above `noise`.
Outlook follow_trend(DomainPoints points, const Circumstances& circumstances, double noise) {
  const auto [still_shared, reserve, standing, starting] = circumstances;
  const DomainPoint& now = points.back();
  const double material = material_for(now);
  const Curve cow_curve =
      curve_of(since_cow_last_fell(points), [](auto& p) { return p.parts.cow; });
  const Curve rest_curve = curve_of(points, [](auto& p) { return p.used - p.parts.cow; });
  const auto cow_regime = current_regime(cow_curve, material / 2);
  const auto rest_regime = current_regime(rest_curve, material / 2);
  Growth cow(cow_regime, Process::cow, still_shared);
  Growth rest(rest_regime, Process::any);
  // A part that only wanders adds nothing.
  const auto moved = [](std::span<const Dot> regime) { return regime.back().y - regime.front().y; };
  const double least = std::min(material / 4, 0.01 * now.used);
  if (!cow.is_rising() || cow.rate() * (now.t - cow_regime.front().t) < least ||
      moved(cow_regime) < 3 * noise) {
    cow = {};
  }
  if (!rest.is_rising() || moved(rest_regime) < std::max(least, 3 * noise)) rest = {};

  const bool cow_leads =
      cow.is_rising() && (!rest.is_rising() || moved(cow_regime) > moved(rest_regime));
  const auto evidence = cow_leads ? cow_regime : rest_regime;
  Outlook outlook{.since = evidence.front().t, .cow_to_come = cow.remainder()};
  Forecast& forecast = outlook.forecast;
  forecast.bytes_per_second = cow.rate() + rest.rate();
  if (!cow.is_rising() && !rest.is_rising()) {
    outlook.settled = noise == 0 && moved(evidence) < material;
    const bool long_enough =
        outlook.settled ? points.size() >= kFewestPoints : evidence.size() >= 2 * kFewestPoints;
    if (long_enough) forecast.shape = Shape::flat;
    return outlook;
  }
  const double span = now.t - outlook.since;
  if (evidence.size() < (starting ? kFewestAtStartup : kFewestPoints)) {
    outlook.settled = forecast.bytes_per_second * span < material;
    return outlook;
  }

  const auto total = [&](double seconds) {
    const Estimate a = cow.after(seconds);
    const Estimate b = rest.after(seconds);
    return Estimate{a.bytes + b.bytes, std::hypot(a.error, b.error)};
  };
  const double room = now.capacity - now.used;
  const double horizon = reach(span, evidence.size(), standing);
  outlook.growing = true;
  const double level = std::max(now.used + rest.lag(),
                                crest(since(points, outlook.since), forecast.bytes_per_second));
  forecast.kill = countdown(level, now.capacity - reserve, horizon, standing, total);
  const auto remainder = cow_leads ? cow.remainder() : rest.remainder();
  forecast.shape = remainder ? Shape::saturating : Shape::linear;
  if (remainder) forecast.plateau = now.used + remainder->bytes;
  const Estimate at_horizon = total(horizon);
  outlook.settled =
      remainder && !forecast.kill && at_horizon.bytes + kRangeSigmas * at_horizon.error < room;
  return outlook;
}

// Moves a crossing of the line through the tops to the event at which it is really felt. Times
// count from the last top.
double at_event(const Cycle& cycle, double rate, double crossing, double sigmas) {
  if (!cycle.regular) return crossing + cycle.period * (1 + sigmas / kRangeSigmas) / 2;
  const double events = std::max(std::ceil(crossing / cycle.period), 1.0);
  double time = events * cycle.period;
  const double overshoot = rate * (time - crossing);
  if (cycle.climb > 0) time -= std::min(overshoot / cycle.climb, cycle.period / 2);
  if (cycle.tread > 0 && overshoot > cycle.swing) {
    time -= std::min((overshoot - cycle.swing) / cycle.tread, cycle.period);
  }
  // The error of a regression line, `events` beyond its last point.
  const auto n = static_cast<double>(cycle.timed_events);
  const double lever = events + (n - 1) / 2;
  const double error =
      cycle.timing_error * std::sqrt(1 + 1 / n + 12 * lever * lever / (n * n * n - n));
  return time + sigmas * std::hypot(error, kBeatDrift * time);
}

// The floor under spikes, if it is smooth enough for them to be spikes and not noise.
std::optional<Line> floor_under(const Cycle& cycle, DomainPoints points) {
  const Line tops = robust_line(cycle.tops);
  Curve floor;
  for (const DomainPoint& point : since(points, cycle.tops.front().t - cycle.period / 2)) {
    if (point.used < tops.at(point.t) - 0.75 * cycle.swing) floor.push_back({point.t, point.used});
  }
  if (floor.size() < 2 * cycle.tops.size()) return std::nullopt;
  floor = thin(std::span<const Dot>(floor), 24, &Dot::y);
  const Line line = robust_line(floor);
  return 12 * scatter(floor, line) < cycle.swing ? std::optional(line) : std::nullopt;
}

// A few tops can rise by chance, so something else must bear them out: the floor under spikes or
// teeth, or the level from which a staircase's first step rose.
bool tops_rise(const Cycle& cycle, std::span<const Dot> tops, const Growth& growth,
               DomainPoints points) {
  constexpr size_t kFew = 4;
  if (tops.back().y - tops.front().y <= 1.5 * cycle.top_error) return false;
  const bool few = cycle.tops.size() <= kFew;
  if (few && cycle.shape != Shape::staircase && cycle.swing < kTallSpike * points.back().used)
    return false;
  double witness = 0;
  if (cycle.shape == Shape::spikes && few) {
    witness = floor_under(cycle, points).value_or(Line{}).slope;
  } else if (cycle.shape == Shape::staircase && cycle.tops.size() == 2) {
    const double before = since(points, tops.front().t - cycle.period / 2).front().used;
    witness = (tops.front().y - before) / cycle.period + cycle.tread / 2;
  } else if (cycle.tops.size() == 2) {
    witness = cycle.valley_rise / cycle.period;
  } else {
    // The sampling phase makes the tops of teeth uneven, but cannot raise every one of them.
    const bool each_higher =
        cycle.shape == Shape::sawtooth && cycle.regular && monotonicity(tops) == 1;
    return each_higher || growth.is_rising();
  }
  return std::abs(witness - growth.rate()) < 0.3 * growth.rate();
}

Outlook follow_cycle(const Cycle& cycle, DomainPoints points, const Circumstances& circumstances) {
  const bool standing = circumstances.standing;
  const DomainPoint& now = points.back();
  const auto tops = current_regime(cycle.tops, material_for(now) / 2);
  const Growth growth(tops, Process::any);
  Outlook outlook{.since = std::max(tops.front().t - cycle.period, points.front().t)};
  outlook.growing = tops_rise(cycle, tops, growth, points);
  Forecast& forecast = outlook.forecast;
  forecast.shape = cycle.shape;
  forecast.swing = cycle.swing;
  if (cycle.regular) forecast.period = cycle.period;
  if (!outlook.growing) {
    forecast.plateau = std::ranges::max(tops, {}, &Dot::y).y;
    return outlook;
  }

  const Dot& last = tops.back();
  forecast.bytes_per_second = growth.rate();
  const double horizon = reach(now.t - outlook.since, 2 * tops.size(), standing);
  const auto crossing =
      countdown(last.y + growth.lag(), now.capacity - circumstances.reserve, horizon, standing,
                [&](double seconds) { return growth.after(seconds); });
  if (!crossing) {
    if (const auto remainder = growth.remainder()) forecast.plateau = last.y + remainder->bytes;
    return outlook;
  }
  // An event that is late makes all those after it late.
  const double elapsed = std::min(now.t - last.t, cycle.period);
  const auto from_now = [&](double seconds, double sigmas) {
    return std::max(at_event(cycle, growth.rate(), seconds, sigmas) - elapsed, 0.0);
  };
  forecast.kill = {from_now(crossing->seconds, 0), from_now(crossing->earliest, -kRangeSigmas),
                   from_now(crossing->latest, kRangeSigmas)};
  return outlook;
}

// Spikes of unlike sizes, or with no beat, have tops that make no line. Their floor may: the kill
// then comes once the floor is within the tallest recent spike of the limit.
Outlook follow_floor(const Cycle& cycle, DomainPoints points, const Circumstances& circumstances) {
  constexpr size_t kRecent = 8;
  constexpr double kRateError = 0.1;
  const DomainPoint& now = points.back();
  const auto floor = floor_under(cycle, points);
  const double span = now.t - cycle.tops.front().t;
  if (!floor || floor->slope * span < cycle.swing / 8) return {};
  double tallest = 0;
  for (const Dot& top : std::span(cycle.tops).last(std::min(cycle.tops.size(), kRecent))) {
    tallest = std::max(tallest, top.y - floor->at(top.t));
  }
  Outlook outlook{.growing = true, .since = cycle.tops.front().t};
  outlook.forecast = {.shape = Shape::spikes, .bytes_per_second = floor->slope, .swing = tallest};
  auto kill =
      countdown(floor->at(now.t) + tallest, now.capacity - circumstances.reserve,
                reach(span, 2 * cycle.tops.size(), circumstances.standing), circumstances.standing,
                [&](double seconds) {
                  return Estimate{floor->slope * seconds, kRateError * floor->slope * seconds};
                });
  if (kill) {
    outlook.forecast.kill = {kill->seconds + cycle.period / 2, kill->earliest,
                             kill->latest + 2 * cycle.period};
  }
  return outlook;
}

}  // namespace

double material_for(const DomainPoint& now) {
  return std::max(0.04 * (now.capacity - now.used), 0.01 * now.used);
}

Outlook look_ahead(DomainPoints points, const Circumstances& circumstances) {
  const double material = material_for(points.back());
  const auto cycle = find_cycle(points, material);
  if (!cycle) {
    return repeats_last_rise(points, material) ? Outlook{} : follow_trend(points, circumstances, 0);
  }
  const bool tall = cycle->swing > kTallSpike * points.back().used;
  const bool credible = cycle->regular || (tall && cycle->tops.size() >= kFewestIrregularTops);
  Outlook by_cycle = credible ? follow_cycle(*cycle, points, circumstances) : Outlook{};
  if (by_cycle.growing) return by_cycle;
  if (tall && cycle->shape == Shape::spikes) {
    if (Outlook by_floor = follow_floor(*cycle, points, circumstances); by_floor.growing)
      return by_floor;
  }
  // Small events can ride on a rise that their tops do not show. Those with no beat are just noise.
  const bool falls = cycle->shape != Shape::staircase;
  Outlook by_trend = follow_trend(points, circumstances, falls ? cycle->swing : 0);
  return !by_trend.growing && falls && cycle->regular ? by_cycle : by_trend;
}

}  // namespace oomcast
