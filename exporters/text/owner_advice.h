// What a job's owner is told of a limit, who may have no right to know of the other jobs under it.
#pragma once

#include <functional>

#include "agent/model/domain_state.h"

namespace oomcast {

// The domain without any process for which `is_foreign` holds, and without a diagnosis of those.
DomainState without_others(DomainState domain,
                           const std::function<bool(const ProcessRef&)>& is_foreign);

// The texts are empty where nothing is known. They may hold text from watched processes.
struct OwnerAdvice {
  std::string holder;
  std::string fix;
  std::optional<double> ask_for;
};

OwnerAdvice advice_in(const DomainState& domain);
OwnerAdvice advice_for(const Workload& workload, const DomainState& domain);

}  // namespace oomcast
