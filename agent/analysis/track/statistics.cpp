#include "agent/analysis/track/statistics.h"

#include <algorithm>
#include <cmath>

namespace oomcast {

void LineSums::add(Dot dot, double weight) {
  const double t = dot.t - origin_.t;
  const double y = dot.y - origin_.y;
  count_ += weight;
  t_ += weight * t;
  y_ += weight * y;
  tt_ += weight * t * t;
  ty_ += weight * t * y;
  yy_ += weight * y * y;
}

Line LineSums::line() const {
  const double spread = tt_ - t_ * t_ / count_;
  const double slope = spread > 0 ? (ty_ - t_ * y_ / count_) / spread : 0;
  return {origin_.t, origin_.y + (y_ - slope * t_) / count_, slope};
}

double LineSums::squares() const {
  return std::max(yy_ - y_ * y_ / count_ - line().slope * (ty_ - t_ * y_ / count_), 0.0);
}

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  if (values.size() % 2 == 1) return *middle;
  return (*middle + *std::max_element(values.begin(), middle)) / 2;
}

Changes changes_of(Dots curve) {
  std::vector<double> changes;
  for (size_t i = 1; i < curve.size(); ++i) changes.push_back(curve[i].y - curve[i - 1].y);
  const double usual = median(changes);
  for (double& change : changes) change = std::abs(change - usual);
  if (changes.empty()) return {};
  constexpr double kMedianOverTercile = 1.6;  // of normal noise
  const auto tercile = changes.begin() + std::ssize(changes) / 3;
  std::ranges::nth_element(changes, tercile);
  return {usual, median(changes), kMedianOverTercile * *tercile};
}

Curve coarse(Dots curve, size_t count) {
  if (curve.size() <= count || span_of(curve) <= 0) return {curve.begin(), curve.end()};
  const double width = span_of(curve) / (static_cast<double>(count) - 0.01);
  const auto interval_of = [&](size_t i) {
    return static_cast<size_t>((curve.back().t - curve[i].t) / width);
  };
  Curve medians;
  for (size_t first = 0, end = 0; first < curve.size(); first = end) {
    while (end < curve.size() && interval_of(end) == interval_of(first)) ++end;
    std::vector<double> values(end - first);
    std::ranges::transform(curve.subspan(first, end - first), values.begin(), &Dot::y);
    medians.push_back({(curve[(first + end - 1) / 2].t + curve[(first + end) / 2].t) / 2,
                       median(std::move(values))});
  }
  return medians;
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
  LineSums sums(curve.back());
  for (const Dot& dot : curve) sums.add(dot);
  return sums.line();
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
