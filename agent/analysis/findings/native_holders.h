// Judges which libraries, or the allocator, account for the pages that a process has gained.
#pragma once

#include <vector>

#include "agent/model/holder.h"

namespace oomcast {

// Largest first. Only what two samples in a row show is named, since one can catch a step's
// temporaries. `rate` is the process's growth, if known.
std::vector<Holder> native_holders(const Census& census, const ProcessRef& process, double rate);

UnownedMemory unowned_memory(const Census& census);

}  // namespace oomcast
