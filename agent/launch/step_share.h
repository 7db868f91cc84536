// One task's part in watching a Slurm step. Without siblings, all that it watches is its own.
#pragma once

#include "agent/launch/siblings.h"
#include "agent/model/identity.h"
#include "agent/sources/watch_list.h"

namespace oomcast {

class StepShare {
 public:
  // Adds the siblings' commands to `watch`, now and at each update.
  StepShare(Siblings siblings, WatchOptions& watch);

  void update(const Snapshot& snapshot);

  // Whether this task writes the warnings.
  [[nodiscard]] bool speaks() const { return speaks_; }

  // Whether the process descends from this task's command.
  [[nodiscard]] bool is_own(const ProcessSample& process) const {
    return !foreign_.contains(process.key);
  }
  [[nodiscard]] std::vector<ProcessState> own_among(std::vector<ProcessState> processes) const;

  bool leave(bool failed, size_t kills) { return siblings_.leave(failed, kills); }

 private:
  void find_siblings();

  Siblings siblings_;
  WatchOptions& watch_;
  std::set<ProcessKey> foreign_;
  bool was_first_ = true;
  bool speaks_ = true;
};

}  // namespace oomcast
