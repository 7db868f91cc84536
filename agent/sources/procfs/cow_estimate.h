// Estimates a forked process's copies without probes. smaps_rollup says how much it still shares,
// but is slow to read; between readings, page faults that added no memory stand in for copies.
#pragma once

#include <cstdint>
#include <optional>

namespace oomcast {

class CowEstimate {
 public:
  struct Usage {
    double t = 0;
    int64_t anon = 0;
    int64_t faulted = 0;  // minor faults so far, in bytes
  };

  // `inherited` is empty for a process whose fork was long ago: its copies count from now.
  explicit CowEstimate(std::optional<int64_t> inherited)
      : inherited_(inherited), whole_(inherited.has_value()) {}

  void measure(const Usage& now, int64_t still_shared);

  // Never falls. Empty before the first measurement, and while a count from now on is still 0.
  std::optional<int64_t> copied(const Usage& now);

  [[nodiscard]] std::optional<int64_t> inherited() const { return inherited_; }

  // Measurements grow rarer as the process ages.
  [[nodiscard]] double due() const { return due_; }

 private:
  std::optional<int64_t> inherited_;
  bool whole_;
  std::optional<Usage> last_;
  double first_t_ = 0;
  double due_ = 0;
  double measured_ = 0;
  double share_ = 0;  // of idle faults that were copies
  double churn_ = 0;  // the other ones, a second
  int64_t told_ = 0;
};

}  // namespace oomcast
