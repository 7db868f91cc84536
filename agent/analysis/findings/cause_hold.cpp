#include "agent/analysis/findings/cause_hold.h"

#include <algorithm>

namespace oomcast {

Cause CauseHold::update(double t, Cause leader, CauseStanding standing, double window) {
  // A longer wait is steadier, and names a new cause later.
  constexpr double kShareOfWindow = 0.05;
  constexpr double kLongestWait = 300;
  const bool is_behind = leader != held_ && standing != CauseStanding::close;
  if (behind_for_ == 0) behind_since_ = t;
  behind_for_ = is_behind ? std::min(behind_for_ + 1, kFewestSamples) : 0;

  const bool waited = behind_for_ == kFewestSamples &&
                      t - behind_since_ >= std::min(kShareOfWindow * window, kLongestWait);
  const bool is_gone = standing == CauseStanding::gone && held_for_ == kFewestSamples;
  if (is_behind && (waited || is_gone)) {
    held_ = leader;
    held_for_ = behind_for_ = 0;
  }
  held_for_ = std::min(held_for_ + 1, kFewestSamples);
  return held_;
}

void CauseHold::expect_trouble() {
  if (held_ == Cause::none || held_ == Cause::page_cache) held_for_ = kFewestSamples;
}

}  // namespace oomcast
