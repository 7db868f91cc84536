// The kernel's clocks and its page size.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <ctime>

#include "agent/base/units.h"

namespace oomcast {

inline int64_t clock_ns(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline int64_t monotonic_ns() {
  return clock_ns(CLOCK_MONOTONIC);
}

inline double monotonic_seconds() {
  return to_seconds(monotonic_ns());
}

inline int64_t page_size() {
  static const int64_t kSize = sysconf(_SC_PAGESIZE);
  return kSize;
}

}  // namespace oomcast
