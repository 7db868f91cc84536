// Robust statistics on sampled curves.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

namespace oomcast {

struct Dot {
  double t = 0;
  double y = 0;
};
using Curve = std::vector<Dot>;
using Dots = std::span<const Dot>;

struct Line {
  double t = 0;  // passes through (t, y)
  double y = 0;
  double slope = 0;

  [[nodiscard]] double at(double time) const { return y + slope * (time - t); }
};

// Least squares over dots that come and go. They are measured from `origin`, for precision.
class LineSums {
 public:
  explicit LineSums(Dot origin) : origin_(origin) {}
  void add(Dot dot, double weight = 1);
  [[nodiscard]] Line line() const;
  [[nodiscard]] double squares() const;  // of the distances from that line

 private:
  Dot origin_;
  double count_ = 0, t_ = 0, y_ = 0, tt_ = 0, ty_ = 0, yy_ = 0;
};

// At most `count` of the points, as evenly spaced in time as they allow, with both ends.
template <typename Point, typename Value>
Curve thin(std::span<const Point> points, size_t count, Value value) {
  Curve curve;
  if (points.empty()) return curve;
  curve.reserve(std::min(count + 1, points.size()));
  const double first = points.front().t;
  const double stride = (points.back().t - first) / static_cast<double>(count - 1);
  double due = first;
  for (const Point& point : points) {
    if (points.size() > count && point.t < due - stride * 1e-6) continue;
    curve.push_back({point.t, static_cast<double>(std::invoke(value, point))});
    while (stride > 0 && due - stride * 1e-6 <= point.t) due += stride;
  }
  return curve;
}

inline double span_of(Dots curve) {
  return curve.back().t - curve.front().t;
}

// 0 for no values.
double median(std::vector<double> values);

// From one dot to the next: the median change, and the median distance of a change from that.
struct Changes {
  double usual = 0;
  double noise = 0;
  double quiet_noise = 0;  // the same from the smallest third, for where spikes fill half the time
};
Changes changes_of(Dots curve);

// The median dot of each of `count` intervals. A curve of no more dots than that stays as it is.
Curve coarse(Dots curve, size_t count);

// Theil-Sen: the median of the slopes between all pairs. Anchored at the last dot's time.
Line robust_line(Dots curve);

// Least squares. Anchored at the last dot's time.
Line fitted_line(Dots curve);

// The mean distance of the dots from the line.
double scatter(Dots curve, const Line& line);

// Kendall's tau against time, in -1..1.
double monotonicity(Dots curve);

}  // namespace oomcast
