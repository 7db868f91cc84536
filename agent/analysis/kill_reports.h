// Turns kill events into reports, one for each time that a domain ran out.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "agent/analysis/domain.h"

namespace oomcast {

class KillReporter {
 public:
  // Adds a report to `reports`, or a victim to the report of the group kill that it belongs to.
  // `domain` and `processes` are as they stood at the last sample before the kill.
  void add(const Snapshot& snapshot, const KillEvent& kill, const ProcessState& victim,
           const Domain* domain, std::span<const ProcessState> processes,
           std::vector<KillReport>& reports);

 private:
  struct GroupKill {
    int32_t trigger_tid = 0;
    int64_t latest_ns = 0;
    KillReport report;
  };
  std::optional<GroupKill> group_;
  int64_t last_id_ns_ = 0;
};

}  // namespace oomcast
