// Numbers processes that are otherwise alike, so that each epoch's workers reuse the same series.
#pragma once

#include <span>
#include <vector>

#include "agent/model/state.h"

namespace oomcast {

// A process keeps its slot if `keeps[i]`. The others, oldest first, take the lowest slot that no
// process held when they started.
void assign_slots(std::span<const ProcessSample> processes, const std::vector<bool>& keeps,
                  std::span<Identity> identities);

}  // namespace oomcast
