// Judges which Python objects, libraries or allocator account for a process's growth.
#pragma once

#include <vector>

#include "agent/model/holder.h"

namespace oomcast {

struct RankedHolder {
  Holder holder;
  double weight = 0;  // the growth that is put down to it, in bytes a second
};

// Likeliest first, from the counts since `from_ns`. `rate` is the process's growth, if known.
std::vector<RankedHolder> rank_holders(const Census& census, const ProcessRef& process,
                                       int64_t from_ns, double rate);

// Whether most of what the process has gained since `from_ns` came after the series last rose.
bool has_stopped(const HeapSeries& series, int64_t from_ns);

// Of several processes: the likeliest few, each name once.
std::vector<Holder> likeliest_holders(std::vector<RankedHolder> ranked);

}  // namespace oomcast
