// One look at a running job's Python heap and stacks, for `oomcast blame`.
#pragma once

#include <chrono>

#include "agent/base/error.h"

namespace oomcast {

struct BlameOptions {
  int32_t pid = 0;
  std::chrono::nanoseconds duration{};  // 0: until the holder is known, within a bound
  bool workload = false;
  bool json = false;
  std::string folded;
};

// Prints the result, and returns the exit status.
Result<int> blame_job(const BlameOptions& options);

}  // namespace oomcast
