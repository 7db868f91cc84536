#include "agent/sources/curves/series.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "agent/sources/curves/table.h"

namespace oomcast::curves {
namespace {

// Each series counts with its latest value, from its first row until two of its intervals after its
// last. The sum starts once all that ran from the start have logged.
std::vector<CurvePoint> sum_of(const std::vector<std::vector<CurvePoint>>& all) {
  std::vector<CurvePoint> changes;
  double first_repeat = std::numeric_limits<double>::max();
  double end = all.front().front().seconds;
  for (const auto& points : all) {
    double before = 0;
    for (const CurvePoint& point : points)
      changes.push_back({point.seconds, point.bytes - std::exchange(before, point.bytes)});
    const double last = points.back().seconds;
    const double interval = (last - points.front().seconds) /
                            static_cast<double>(std::max<size_t>(points.size() - 1, 1));
    changes.push_back({last + 2 * interval + 1e-3, -before});
    if (points.size() > 1) first_repeat = std::min(first_repeat, points[1].seconds);
    end = std::max(end, last);
  }
  double start = all.front().front().seconds;
  for (const auto& points : all) {
    if (points.front().seconds < first_repeat) start = points.front().seconds;
  }
  std::ranges::stable_sort(changes, {}, &CurvePoint::seconds);
  std::vector<CurvePoint> sums;
  double sum = 0;
  for (const auto& [seconds, change] : changes) {
    sum += change;
    if (seconds < start || seconds > end) continue;
    if (!sums.empty() && sums.back().seconds == seconds) sums.pop_back();
    sums.push_back({seconds, std::clamp(sum, 0.0, 0x1p60)});
  }
  return sums;
}

}  // namespace

void Series::add(CurvePoint point, size_t position) {
  constexpr int kRowsOfARun = 4;
  if (points.empty() || point.seconds >= latest_) {
    latest_ = point.seconds;
    rising_ = 0;
  } else {
    first_step_back = first_step_back.value_or(position);
    rising_ = point.seconds > points.back().seconds ? rising_ + 1 : 1;
    if (rising_ == 1) rising_from_ = position;
    if (rising_ == kRowsOfARun) second_run = second_run.value_or(rising_from_);
  }
  points.push_back(point);
}

Result<std::vector<CurvePoint>> join_series(SeriesMap&& all, bool sum) {
  std::vector<std::string> names;
  std::vector<std::vector<CurvePoint>> parts;
  for (auto& [name, series] : all) {
    if (series.first_step_back) std::ranges::stable_sort(series.points, {}, &CurvePoint::seconds);
    names.push_back(name);
    parts.push_back(std::move(series.points));
  }
  std::ranges::stable_sort(parts, {}, [](auto& points) { return points.front().seconds; });
  const auto overlap = [](auto& a, auto& b) { return b.front().seconds < a.back().seconds; };
  if (std::ranges::adjacent_find(parts, overlap) == parts.end()) {
    for (size_t i = 1; i < parts.size(); ++i)
      parts[0].insert(parts[0].end(), parts[i].begin(), parts[i].end());
    return std::move(parts[0]);
  }
  if (sum) return sum_of(parts);
  return fail(fmt::format("the rows are of {} series: {}", names.size(), quote_list(names, 8)),
              "give --series with a label to read one, --series sum if they share the limit, or "
              "--series all if every row is of the same memory");
}

size_t levels_in_turn(const std::vector<CurvePoint>& points) {
  constexpr size_t kMostLevels = 8;
  constexpr size_t kFewestTurns = 5;
  for (size_t levels = 2; levels <= kMostLevels && points.size() >= levels * kFewestTurns;
       ++levels) {
    // A point is much nearer to the one a turn before than the points of that turn are to another.
    size_t alike = 0;
    for (size_t i = levels; i < points.size(); ++i) {
      const auto turn = std::span(points).subspan(i - levels, levels);
      const auto [low, high] = std::ranges::minmax(turn, {}, &CurvePoint::bytes);
      const double drift = std::abs(points[i].bytes - turn[0].bytes);
      if (high.bytes - low.bytes > std::max(4 * drift, 0.02 * high.bytes)) ++alike;
    }
    if (alike * 10 >= (points.size() - levels) * 8) return levels;
  }
  return 1;
}

bool look_like_ranks(const std::vector<CurvePoint>& points, size_t levels) {
  if (levels <= 2) return levels == 2;
  const double usual_gap =
      (points.back().seconds - points.front().seconds) / static_cast<double>(points.size() - 1);
  size_t close = 0;
  for (size_t i = 1; i < points.size(); ++i)
    close += points[i].seconds - points[i - 1].seconds < usual_gap / 2 ? 1 : 0;
  return 2 * close > points.size();
}

}  // namespace oomcast::curves
