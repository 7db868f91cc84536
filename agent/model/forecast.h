// When a domain runs out, and who is killed then.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "agent/model/identity.h"

namespace oomcast {

enum class Shape : uint8_t {
  unknown,
  flat,
  startup,
  linear,
  saturating,
  staircase,
  sawtooth,
  spikes,
  last = spikes
};
constexpr std::string_view name_of(Shape shape) {
  return nth(shape, "unknown", "flat", "startup", "linear", "saturating", "staircase", "sawtooth",
             "spikes");
}

// `fits` takes evidence that the job stays under the limit. Not knowing is `unknown`.
enum class Outlook : uint8_t { unknown, kill, fits, last = fits };
constexpr std::string_view name_of(Outlook outlook) {
  return nth(outlook, "unknown", "kill", "fits");
}

struct Countdown {
  double seconds = 0;
  double earliest = 0;
  double latest = 0;

  [[nodiscard]] Countdown after(double passed) const {
    return {std::max(seconds - passed, 0.0), std::max(earliest - passed, 0.0),
            std::max(latest - passed, 0.0)};
  }
};

struct Forecast {
  std::optional<Countdown> kill;
  Shape shape = Shape::unknown;
  double bytes_per_second = 0;
  std::optional<double> plateau;  // where use levels off, or a cycle's steady peak
  std::optional<double> period;   // of steps, teeth or spikes, in seconds
  std::optional<double> swing;    // their size
  std::optional<ProcessRef> victim;
  Outlook outlook = Outlook::unknown;  // `kill` exactly if `kill` is set
  bool alarm = false;  // people are being told; `kill` is then set, unless the domain is thrashing
  bool tentative = false;       // there is no alarm, and the estimate is too new to sum a job up by
  bool until_job_ends = false;  // it fits only because the job's time limit comes first
  // Of growth with no known end and no estimate: for how long it stays under the limit at least.
  std::optional<double> safe_seconds;
  std::optional<double> job_seconds_left;  // until that time limit
};

}  // namespace oomcast
