// Puts the recordings that one job left on its nodes together.
#pragma once

#include <set>

#include "agent/analysis/timeline/recording_summarizer.h"

namespace oomcast {

class NodeMerger {
 public:
  // Takes the leading domain of one recording. Recordings that share any of their `processes` are
  // of one node, as those of a Slurm step's tasks are, and the one with the worst outcome counts.
  void add(std::string name, RecordingSummary recording, const std::set<ProcessKey>& processes);

  RecordingSummary finish() &&;

 private:
  struct Node {
    NodeSummary summary;
    std::optional<DomainSummary> domain;  // only the worst nodes keep theirs
    std::set<ProcessKey> processes;
    double fullest = 0;

    [[nodiscard]] auto rank() const { return std::tuple(summary.outcome, -fullest); }
  };

  RecordingSummary all_{.recorded = true};
  std::vector<Node> nodes_;  // by rank
};

}  // namespace oomcast
