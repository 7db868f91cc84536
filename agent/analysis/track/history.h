// A time series in bounded memory: recent points as sampled, older ones ever coarser.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace oomcast {

// Holds at most kPerLevel points at each resolution, and each level halves the one before. A Point
// has a time `t`, a `level`, and `absorb(earlier)`, which folds in the point before it.
template <typename Point, size_t kPerLevel>
class History {
 public:
  static constexpr int kLevels = 20;

  void push(const Point& point) {
    points_.push_back(point);
    size_t end = points_.size();
    for (int level = 0; level < kLevels; ++level) {
      if (end <= kPerLevel || points_[end - kPerLevel - 1].level != level) return;
      const size_t begin = end - kPerLevel - 1;
      if (level + 1 < kLevels) {
        points_[begin + 1].absorb(points_[begin]);
        ++points_[begin + 1].level;
      }
      points_.erase(points_.begin() + static_cast<std::ptrdiff_t>(begin));
      end = begin + 1;
    }
  }

  [[nodiscard]] std::span<const Point> points() const { return points_; }
  [[nodiscard]] bool empty() const { return points_.empty(); }
  Point& back() { return points_.back(); }

 private:
  std::vector<Point> points_;
};

// The points from time `t` on; at least the last one. `points` must not be empty.
template <typename Point>
std::span<const Point> since(std::span<const Point> points, double t) {
  const auto first = std::ranges::lower_bound(points, t, {}, &Point::t);
  return points.subspan(std::min(static_cast<size_t>(first - points.begin()), points.size() - 1));
}

}  // namespace oomcast
