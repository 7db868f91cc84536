// Weighs the forecasts of domains that hold the same job against each other.
#pragma once

#include <vector>

#include "agent/analysis/findings/findings.h"

namespace oomcast {

// A domain whose growth has been projected, with the findings of the sample before.
struct DomainGrowth {
  const DomainSample& sample;
  const std::vector<Workload>& workloads;
  double bytes_per_second = 0;
  const Findings& findings;
};

// Whether a tighter limit among `domains` stops the growth of `outer` before that runs out.
bool is_shielded(const DomainGrowth& outer, const std::vector<DomainGrowth>& domains);

// Whether no domain that shares a workload with `domain` runs out sooner.
bool runs_out_first(const DomainState& domain, const std::vector<DomainState>& domains);

// Whether it has the limit and the workloads of a cgroup above it, as a pod's only container has.
bool repeats_outer_limit(const DomainState& domain, const std::vector<DomainState>& domains);

}  // namespace oomcast
