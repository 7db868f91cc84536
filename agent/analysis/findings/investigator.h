// Finds why a domain's memory grows, and keeps what it has found for as long as the job lives.
#pragma once

#include "agent/analysis/findings/cause_hold.h"
#include "agent/analysis/findings/censuses.h"
#include "agent/analysis/findings/episode.h"
#include "agent/analysis/findings/stack_captures.h"
#include "agent/model/saved_history.h"

namespace oomcast {

// What the probes into the Python processes have seen.
struct Inspections {
  Censuses censuses;
  StackCaptures captures;
};

class Investigator {
 public:
  Investigator() = default;
  explicit Investigator(const SavedDomainHistory& saved);
  void save_to(SavedDomainHistory& saved) const;

  // Call once a sample.
  const Findings& update(const Scene& scene, Inspections& inspections);

  // When the diagnosed growth began; empty if there is none.
  [[nodiscard]] std::optional<double> growth_since() const {
    return episode_ ? std::optional(episode_->from) : std::nullopt;
  }
  [[nodiscard]] const Findings& findings() const { return findings_; }

 private:
  Findings find(const Scene& scene, Inspections& inspections);

  CauseHold cause_;
  bool loader_ = false;  // there have been DataLoader workers; there are none between epochs
  std::optional<Episode> episode_;
  std::optional<double> explained_since_;  // the start of the growth that the held cause explains
  bool alarmed_ = false;                   // at the last sample
  Findings findings_;
};

}  // namespace oomcast
