// When a domain runs out, from its history alone. docs/forecast.md explains the method.
#pragma once

#include <limits>
#include <optional>

#include "agent/analysis/track/domain_point.h"

namespace oomcast {

// What is known about the future from other sources than the history. Sizes are bytes.
struct Bounds {
  double reserve = 0;       // the kill comes this far short of the limit
  double still_shared = 0;  // the most that workers can still copy
  double unfilled = 0;      // what is left of the fixed buffers that are being filled
  double fill_rate = 0;     // how fast they fill, in bytes a second
  double buffer_size = 0;   // their full size
};

struct Projection {
  Forecast forecast;         // without the victim and the alarm
  bool growing = false;      // beyond doubt, whether or not that ends in a kill
  double started = 0;        // when start-up ended
  double since = 0;          // when the present growth or level began
  double growing_since = 0;  // the same, but a slowdown does not count as a beginning
  size_t samples = 0;        // since then
  bool paused = false;       // the growth has stood still for longer than it usually does
  bool stalled = false;      // also longer than ever in the job, and noise does not explain it
  double ceiling = 0;        // where the kill comes; infinite if something else stops the job first
  double top = 0;            // what a passing peak would reach now
  bool copying = false;      // workers that stay are copying pages
  std::optional<double> copies_to_come;  // where copy-on-write slows down
  bool buffer_filling = false;           // most of the growth is that of fixed buffers
};

// `job` is the history since the job began. It must not be empty.
Projection project(DomainPoints job, const Bounds& bounds);

class Projector {
 public:
  // Call once a sample.
  Projection update(DomainPoints job, const Bounds& bounds);

 private:
  // The last full fit. A long history hardly moves in one sample, so it serves for several.
  struct Fit {
    Projection projection;
    DomainPoint at;
  };

  std::optional<Fit> fit_;
};

// Changes smaller than this hardly move the kill.
double material_for(const DomainPoint& now);

}  // namespace oomcast
