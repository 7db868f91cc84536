// Keeps the latest census of each process, and says what they show of a growth.
#pragma once

#include <map>

#include "agent/analysis/findings/findings.h"
#include "agent/analysis/forecast/forecast.h"

namespace oomcast {

// The latest census of each live process.
class Censuses {
 public:
  Censuses() = default;
  explicit Censuses(std::map<ProcessKey, Census> saved) : latest_(std::move(saved)) {}
  [[nodiscard]] const std::map<ProcessKey, Census>& saved() const { return latest_; }

  void add(const Snapshot& snapshot);

  // Who keeps the growth in `found`. What was found `before` stands until censuses contradict it.
  [[nodiscard]] HeapFindings explain(const Findings& found, const DomainProcesses& occupants,
                                     HeapFindings before) const;

  // Adds the caches and rings of fixed capacity that the process is filling. Only one process of a
  // role gets a census, and it stands for the others.
  void add_bounds(const Member& member, const DomainProcesses& occupants, Bounds& bounds) const;

 private:
  [[nodiscard]] bool may_have_missed(const ProcessKey& process, const HeldObjects& objects) const;
  [[nodiscard]] bool shows_end_of(const ProcessKey& process, const HeldObjects& objects,
                                  int64_t from_ns) const;

  std::map<ProcessKey, Census> latest_;
  std::map<ProcessKey, std::vector<HeapSeries>> growing_before_;  // at the census before that
};

}  // namespace oomcast
