// Weighs the forecasts of domains that hold the same job against each other.
#pragma once

#include <vector>

#include "agent/model/domain_state.h"

namespace oomcast {

// Whether a tighter limit among `domains` stops the growth of `outer` before that runs out.
bool is_shielded(const DomainState& outer, const std::vector<DomainState>& domains);

// Sets `first` in each.
void mark_first_to_run_out(std::vector<DomainState>& domains);

}  // namespace oomcast
