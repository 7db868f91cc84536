#include "agent/analysis/track/slots.h"

#include <algorithm>
#include <limits>
#include <map>

namespace oomcast {

void assign_slots(std::span<const ProcessSample> processes, const std::vector<bool>& keeps,
                  std::span<Identity> identities) {
  if (std::ranges::all_of(keeps, std::identity())) return;
  std::map<Identity, std::map<int32_t, int64_t>> held_until;  // by identity at slot 0, then slot
  const auto peers = [&](Identity identity) -> auto& {
    identity.slot = 0;
    return held_until[identity];
  };
  const auto end_of = [&](size_t i) {
    return processes[i].end_ns.value_or(std::numeric_limits<int64_t>::max());
  };

  for (size_t i = 0; i < processes.size(); ++i) {
    if (keeps[i]) peers(identities[i])[identities[i].slot] = end_of(i);
  }
  for (size_t i = 0; i < processes.size(); ++i) {
    if (keeps[i]) continue;
    auto& held = peers(identities[i]);
    int32_t slot = 0;
    for (const auto& [taken, until] : held) {
      if (taken != slot || until <= processes[i].key.start_ns) break;
      ++slot;
    }
    identities[i].slot = slot;
    held[slot] = end_of(i);
  }
}

}  // namespace oomcast
