#include "agent/sources/procfs/old_forks.h"

#include "agent/sources/procfs/polled_table.h"

namespace oomcast {
namespace {

// Once the budget is spent, a fork is taken to share as much as the last of its kind.
std::map<ProcessKey, int64_t> measure_forks(const std::vector<ProcessSample>& processes) {
  SmapsBudget budget;
  std::map<std::pair<ProcessKey, bool>, int64_t> by_kind;
  std::map<ProcessKey, int64_t> shared;
  for (const ProcessSample& process : processes) {
    if (!process.facts.forked || process.inherited) continue;
    const std::pair kind(process.parent, process.facts.worker_handlers);
    if (budget.allows(0) || !by_kind.contains(kind)) {
      const auto bytes = budget.spend_on(0, [&] { return shared_anon_of(process); });
      if (!bytes) continue;
      by_kind[kind] = *bytes;
    }
    shared[process.key] = by_kind[kind];
  }
  return shared;
}

}  // namespace

void OldForks::update(std::vector<ProcessSample>& processes) {
  if (!shared_) shared_ = measure_forks(processes);
  for (ProcessSample& process : processes) {
    const auto known = shared_->find(process.key);
    if (known != shared_->end() && process.facts.forked && !process.inherited)
      process.inherited = known->second;
  }
}

}  // namespace oomcast
