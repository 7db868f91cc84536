// What rises above a trend again and again: checkpoint spikes, the teeth of epochs, the edges of
// steps, or the crests of noise. One of these meets the limit before the trend does.
#pragma once

#include <optional>
#include <span>

namespace oomcast {

// One point of a history, in bytes above the trend.
struct Residual {
  double t = 0;
  double mean = 0;
  double high = 0;
  double high_t = 0;
  bool merged = false;  // it stands for several samples
  double fall = 0;  // how far memory itself fell, from this high to the lowest since the next point
};

using Residuals = std::span<const Residual>;

struct Peaks {
  size_t count = 0;      // of the recent ones, which the other figures describe
  double height = 0;     // of the next ones, above the usual level
  double swing = 0;      // from low to high
  double gap = 0;        // the usual time between two
  double last_t = 0;     // when the last one rose
  double top_delay = 0;  // from its rise to its top
  double growth = 0;     // of their tops over the trend, in bytes a second
  bool periodic = false;
  bool fall_back = false;  // else they are steps

  [[nodiscard]] bool have_recurred() const { return count > 3; }
};

// Empty unless there are two or more of about one height, so a single spike changes nothing.
std::optional<Peaks> find_peaks(Residuals residuals, double material);

// The median residual over the last `seconds`, and the last three points at least.
double usual_level(Residuals residuals, double seconds);

}  // namespace oomcast
