// Turns one sample of a domain and its processes into the figures that the forecast works on.
#pragma once

#include "agent/analysis/track/domain_point.h"
#include "agent/analysis/track/process_track.h"

namespace oomcast {

// The most that a domain held since its sample `before`, from the kernel's high-water marks.
double highest_use(const DomainSample& before, const DomainSample& now,
                   const DomainProcesses& processes);

// What processes hold together, as a domain with no limit. An estimate: it misses shared memory
// that none of them maps, and a parent's copies.
DomainSample use_of_tree(std::span<const ProcessSample* const> processes);
DomainSample use_of_tree(const Snapshot& snapshot);

// `loaded` is Averages::loaded.
DomainPoint measure(double t, const DomainSample& before, const DomainSample& sample,
                    const DomainProcesses& processes, double loaded);

}  // namespace oomcast
