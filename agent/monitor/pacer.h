// Decides which samples a calm node can do without. A check of each domain's use stands in for
// them, so the forecast keeps its evidence. Only the processes' shares are interpolated, which can
// move the alarm for copy-on-write by a second or so.
//
// A node is calm from 10 s after any domain last had a forecast kill, a job that was starting, 80%
// of its limit in use, or a move of 1% of its headroom. A kill, an event of a watched process, a
// new process that may be a job, and a request each get a sample. None is skipped without the
// probes, or with a domain of the kind `job` or `numa`.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "agent/analysis/track/skipped_sample.h"
#include "agent/model/state.h"
#include "agent/sources/domain_checks.h"

namespace oomcast {

class Pacer {
 public:
  // Call with the result of each sample.
  void note(const NodeState& state);

  // Whether the sample that is due at `time_ns` can be skipped, if no domain has moved.
  [[nodiscard]] bool may_skip(int64_t time_ns) const;

  // Skips that sample and returns true, unless a domain has moved or is missing from `changes`.
  bool skip(int64_t time_ns, const std::vector<UseChange>& changes);

  // The sample that was skipped last is taken after all.
  void take_back_skip() {
    if (!skipped_.empty()) skipped_.pop_back();
  }

  std::vector<SkippedSample> take_skipped() { return std::exchange(skipped_, {}); }

 private:
  std::map<std::pair<DomainKind, uint64_t>, int64_t> headroom_;  // at the last sample
  std::vector<SkippedSample> skipped_;
  int64_t sampled_ns_ = 0;
  int64_t alert_until_ns_ = 0;
};

}  // namespace oomcast
