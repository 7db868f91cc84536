// What is known of a moment at which a calm node was not sampled: the use of each domain.
#pragma once

#include <map>
#include <utility>

#include "agent/model/domain_kinds.h"

namespace oomcast {

struct SkippedSample {
  double t = 0;
  // Bytes since the last snapshot, by the domain's kind and id.
  std::map<std::pair<DomainKind, uint64_t>, int64_t> growth;
};

}  // namespace oomcast
