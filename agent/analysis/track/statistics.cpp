#include "agent/analysis/track/statistics.h"

#include <algorithm>
#include <cmath>

namespace oomcast {

namespace {

double median_in_place(std::vector<double>& values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::ranges::nth_element(values, middle);
  if (values.size() % 2 == 1) return *middle;
  return (*middle + *std::max_element(values.begin(), middle)) / 2;
}

}  // namespace

double median(std::vector<double> values) {
  return median_in_place(values);
}

Curve interval_medians(Dots curve, double width) {
  Curve medians;
  std::vector<double> values;
  const auto interval_of = [&](const Dot& dot) {
    return std::floor((curve.back().t - dot.t) / width);
  };
  for (size_t first = 0, end = 0; first < curve.size(); first = end) {
    const double interval = interval_of(curve[first]);
    values.clear();
    for (; end < curve.size() && interval_of(curve[end]) == interval; ++end)
      values.push_back(curve[end].y);
    medians.push_back({(curve[(first + end - 1) / 2].t + curve[(first + end) / 2].t) / 2,
                       median_in_place(values)});
  }
  return medians;
}

Curve coarse(Dots curve, size_t count) {
  if (curve.size() <= count || span_of(curve) <= 0) return {curve.begin(), curve.end()};
  return interval_medians(curve, span_of(curve) / (static_cast<double>(count) - 0.01));
}

Line robust_line(Dots curve) {
  if (curve.empty()) return {};
  std::vector<double> values;
  values.reserve(curve.size() * curve.size() / 2 + 1);
  for (size_t i = 0; i < curve.size(); ++i) {
    for (size_t j = i + 1; j < curve.size(); ++j) {
      const double apart = curve[j].t - curve[i].t;
      if (apart > 0) values.push_back((curve[j].y - curve[i].y) / apart);
    }
  }
  Line line{.t = curve.back().t, .y = 0, .slope = median(std::move(values))};
  std::vector<double> levels;
  levels.reserve(curve.size());
  for (const Dot& dot : curve) levels.push_back(dot.y - line.at(dot.t));
  line.y = median(std::move(levels));
  return line;
}

Line fitted_line(Dots curve) {
  const Dot& last = curve.back();
  const auto count = static_cast<double>(curve.size());
  Dot sum;
  double across = 0;
  double along = 0;
  for (const Dot& dot : curve) {
    sum = {sum.t + (dot.t - last.t), sum.y + (dot.y - last.y)};
    across += (dot.t - last.t) * (dot.y - last.y);
    along += (dot.t - last.t) * (dot.t - last.t);
  }
  const double spread = along - sum.t * sum.t / count;
  const double slope = spread > 0 ? (across - sum.t * sum.y / count) / spread : 0;
  return {last.t, last.y + (sum.y - slope * sum.t) / count, slope};
}

double scatter(Dots curve, const Line& line) {
  double sum = 0;
  for (const Dot& dot : curve) sum += std::abs(dot.y - line.at(dot.t));
  return sum / static_cast<double>(curve.size());
}

double monotonicity(Dots curve) {
  double balance = 0;
  double pairs = 0;
  for (size_t i = 0; i < curve.size(); ++i) {
    for (size_t j = i + 1; j < curve.size(); ++j) {
      const double change = curve[j].y - curve[i].y;
      if (change != 0) balance += std::copysign(1.0, change);
      ++pairs;
    }
  }
  return pairs > 0 ? balance / pairs : 0;
}

}  // namespace oomcast
