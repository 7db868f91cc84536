// Reading smaps_rollup walks the target's page tables, which takes about 15 ms for each GiB and
// blocks its mmap calls meanwhile. This keeps such readings to a share of the time.
#pragma once

#include <algorithm>

#include "agent/base/system.h"

namespace oomcast {

class SmapsBudget {
 public:
  SmapsBudget() = default;
  SmapsBudget(double share_of_time, double most_saved_seconds)
      : share_of_time_(share_of_time), most_saved_seconds_(most_saved_seconds) {}

  // Whether less than `share` of what can be saved up is spent. Times are in seconds.
  [[nodiscard]] bool allows(double now, double share = 1) const {
    return (refilled_at_ - now) * share_of_time_ < share * most_saved_seconds_;
  }

  // Returns what `read` does.
  auto spend_on(double now, const auto& read) {
    const int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    auto result = read();
    const double took = to_seconds(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began);
    refilled_at_ = std::max(refilled_at_, now) + took / share_of_time_;
    return result;
  }

 private:
  double share_of_time_ = 0.01;
  double most_saved_seconds_ = 0.3;
  double refilled_at_ = 0;
};

}  // namespace oomcast
