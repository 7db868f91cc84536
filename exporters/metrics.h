// The Prometheus exposition. docs/metrics.md describes each metric.
#pragma once

#include <string>

#include "agent/model/state.h"

namespace oomcast {

// Series of workloads, then domains, then processes are added until `max_series` is reached. The
// agent's own few series are always there.
std::string metrics_text(const NodeState& state, const AgentStats& stats, size_t max_series);

}  // namespace oomcast
