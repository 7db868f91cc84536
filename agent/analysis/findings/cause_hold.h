// Keeps a domain's cause from changing back and forth between samples.
#pragma once

#include <cstdint>

#include "agent/model/diagnosis.h"

namespace oomcast {

// How a cause compares with the one that explains most at this sample.
enum class CauseStanding : uint8_t {
  close,   // it explains nearly as much
  behind,  // it explains less, or the same memory now looks like another cause
  gone,    // it explains next to nothing
};

class CauseHold {
 public:
  static constexpr int32_t kFewestSamples = 3;

  explicit CauseHold(Cause held = Cause::none) : held_(held) {}

  // The cause to give at time `t`. `standing` is that of held(), against `leader`. `window` is how
  // many seconds of growth both were measured over.
  Cause update(double t, Cause leader, CauseStanding standing, double window);

  // Lets the next update drop a cause that explains no growth, however new it is. A forecast of a
  // kill must have a cause from its first sample on.
  void expect_trouble();

  [[nodiscard]] Cause held() const { return held_; }

 private:
  Cause held_;
  int32_t held_for_ = kFewestSamples;  // samples, counted up to kFewestSamples
  int32_t behind_for_ = 0;             // likewise
  double behind_since_ = 0;
};

}  // namespace oomcast
