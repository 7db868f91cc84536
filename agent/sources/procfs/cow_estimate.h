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

  // What a measurement says of page faults. Workers of one parent are alike in this, so one that
  // there was no time to measure goes by its siblings.
  struct Habit {
    double share = 0;  // of idle faults that were copies
    double churn = 0;  // the other ones, a second
  };

  // For a fork that is older than the first look at it: its copies count from the first
  // measurement.
  CowEstimate() = default;
  CowEstimate(double born, int64_t inherited);

  // Empty for the first measurement of an old fork.
  std::optional<Habit> measure(const Usage& now, int64_t still_shared);

  // Call at each sample. Never falls. Empty while nothing is known, or an old fork's count is 0.
  std::optional<int64_t> copied(const Usage& now, const std::optional<Habit>& habit);

  [[nodiscard]] std::optional<int64_t> inherited() const { return inherited_; }

  // Measurements grow rarer as the process ages.
  [[nodiscard]] double due() const { return due_; }

 private:
  std::optional<int64_t> inherited_;
  bool whole_ = false;
  std::optional<Usage> last_measured_;
  Usage last_seen_;
  double first_t_ = 0;
  double due_ = 0;
  double measured_ = 0;
  double guessed_ = 0;  // since then
  int64_t told_ = 0;
};

}  // namespace oomcast
