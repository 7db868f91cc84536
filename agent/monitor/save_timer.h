// Decides when state is saved again although nothing has happened.
#pragma once

#include <cstdint>

namespace oomcast {

// Every 30 s; where samples are rare, after 20 of them or five minutes.
class SaveTimer {
 public:
  // Call once a sample.
  bool is_due(int64_t time_ns) {
    if (saved_ns_ == 0) saved_ns_ = time_ns;
    return since_save_ns(time_ns) >= (++samples_ >= kFewestSamples ? kUsualNs : kLongestNs);
  }

  [[nodiscard]] int64_t since_save_ns(int64_t time_ns) const { return time_ns - saved_ns_; }

  void note_save(int64_t time_ns) {
    saved_ns_ = time_ns;
    samples_ = 0;
  }

 private:
  static constexpr int64_t kUsualNs = 30'000'000'000;
  static constexpr int64_t kLongestNs = 300'000'000'000;
  static constexpr int kFewestSamples = 20;

  int64_t saved_ns_ = 0;
  int samples_ = 0;
};

}  // namespace oomcast
