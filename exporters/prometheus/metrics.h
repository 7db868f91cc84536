// The Prometheus exposition. docs/metrics.md lists each metric.
#pragma once

#include <string>

#include "agent/model/state.h"

namespace oomcast {

enum class ProcessSeries : uint8_t { all, trainers, none };

struct MetricsOptions {
  size_t max_series = 50000;
  ProcessSeries processes = ProcessSeries::all;
};

// Series of workloads and domains, and then of processes, are added until `max_series` is reached.
// Owners take turns. The agent's own few series are always there.
std::string metrics_text(const NodeState& state, const AgentStats& stats,
                         const MetricsOptions& options);

}  // namespace oomcast
