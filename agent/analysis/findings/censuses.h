// Keeps the latest census of each process, and says what they show of a growth.
#pragma once

#include <map>

#include "agent/analysis/track/process_track.h"

namespace oomcast {

// The latest census of each live process.
class Censuses {
 public:
  Censuses() = default;
  explicit Censuses(std::map<ProcessKey, Census> saved) : latest_(std::move(saved)) {}
  [[nodiscard]] const std::map<ProcessKey, Census>& saved() const { return latest_; }

  void add(const Snapshot& snapshot);

  // Adds the holders to a diagnosis of growth, and lets them replace its guesses.
  void explain(DomainState& domain, const DomainProcesses& occupants, int64_t now_ns) const;

 private:
  std::map<ProcessKey, Census> latest_;
};

}  // namespace oomcast
