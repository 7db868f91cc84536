// Where memory is heading, from its history alone. Nothing here depends on a limit.
// docs/forecast.md explains the method.
#pragma once

#include <memory>
#include <optional>

#include "agent/analysis/track/domain_point.h"

namespace oomcast {

struct Model;

// What is known about the future from other sources than the history. Sizes are bytes.
struct Bounds {
  double reserve = 0;       // the kill comes this far short of the limit
  double still_shared = 0;  // the most that workers can still copy
  double unfilled = 0;      // what is left of the fixed buffers and caches that are being filled
  double fill_rate = 0;     // how fast they fill, in bytes a second
  double buffer_size = 0;   // their full size
};

struct Projection {
  Shape shape = Shape::unknown;
  double bytes_per_second = 0;
  std::optional<double> plateau;  // where use levels off, or a cycle's steady peak
  std::optional<double> period;   // of steps, teeth or spikes that have recurred, in seconds
  std::optional<double> swing;    // their size
  bool growing = false;           // beyond doubt
  double started = 0;             // when start-up ended
  double since = 0;               // when the present growth or level began
  double growing_since = 0;       // the same, but a slowdown does not count as a beginning
  bool paused = false;            // the growth has stood still for longer than it usually does
  double top = 0;                 // what a passing peak would reach now
  bool copying = false;           // workers that stay are copying pages
  std::optional<double> copies_to_come;  // where copy-on-write slows down
  bool buffer_filling = false;           // most of the growth is that of fixed buffers
  Bounds bounds;
  std::shared_ptr<const Model> model;  // null until there are enough samples
};

class Projector {
 public:
  // Call once a sample, with the history since the job began. That must not be empty.
  Projection update(DomainPoints job, const Bounds& bounds);

 private:
  // The last full fit. A long history hardly moves in one sample, so it serves for several.
  Projection fitted_;
  double fitted_use_ = 0;
};

}  // namespace oomcast
