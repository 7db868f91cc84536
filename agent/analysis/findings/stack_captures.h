// Keeps the latest reading of each stack capture, for the findings about its processes.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "agent/analysis/findings/episode.h"
#include "agent/analysis/findings/findings.h"

namespace oomcast {

// Marks the lines that were run by, or below, a function that uses the holder. A library's memory
// goes with a line if each has most of the growth, since the two then overlap.
void set_holder(Blame& blame, const Holder& holder);

class StackCaptures {
 public:
  StackCaptures() = default;
  explicit StackCaptures(std::vector<SavedCapture> saved) : entries_(std::move(saved)) {}
  [[nodiscard]] const std::vector<SavedCapture>& saved() const { return entries_; }

  // Returns the snapshot's blame, with start-up lines and workers marked.
  std::optional<Blame> add(const Snapshot& snapshot, std::span<const Identity> identities);

  // The capture that covers the growth in `found`, and the one that covers a kill.
  std::optional<Blame> explain(const Findings& found, const Scene& scene);
  [[nodiscard]] std::optional<Blame> explain(const KillReport& report) const;

 private:
  using Entry = SavedCapture;

  std::vector<Entry> entries_;  // oldest first
};

}  // namespace oomcast
