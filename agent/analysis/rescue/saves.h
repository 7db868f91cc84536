// Decides when a job is asked to save.
#pragma once

#include "agent/model/state.h"

namespace oomcast {

// It asks at the alarm, which can be hours ahead; within `before` seconds of the kill; and at the
// last moment at which a save still ends in time. All times are seconds since the job began.
class SaveJudge {
 public:
  SaveJudge(double interval, double before) : interval_(interval), before_(before) {}

  void note(const Rescue& report);

  // Call once a sample, with no alarm in `limit` while something else will prevent the kill.
  // `at_once` asks for the last save whatever the forecast. Returns whether it asks now.
  bool judge(double now, const DomainState& limit, bool at_once);

  [[nodiscard]] int64_t requests() const { return requests_; }
  // Whether the job should now stop after its save, if it can.
  [[nodiscard]] bool is_last() const { return is_last_; }

 private:
  enum class Asked : uint8_t { nothing, at_alarm, near_kill, last };

  double interval_;
  double before_;
  Asked asked_ = Asked::nothing;  // during the present alarm
  int64_t requests_ = 0;
  bool is_last_ = false;
  bool is_forced_ = false;
  std::optional<double> waiting_since_;  // the first request that no checkpoint has followed
  std::optional<double> duration_;       // from such a request to its checkpoint, when last timed
  double saved_at_ = 0;
};

}  // namespace oomcast
