// Works out each watched process's workload, role, rank and slot. docs/agent.md describes them.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "agent/model/saved_history.h"

namespace oomcast {

class IdentityTracker {
 public:
  using Member = SavedIdentity;

  IdentityTracker() = default;
  explicit IdentityTracker(std::map<ProcessKey, Member> saved) : members_(std::move(saved)) {}
  [[nodiscard]] const std::map<ProcessKey, Member>& saved() const { return members_; }

  // One identity for each of snapshot.processes, in the same order.
  // `last` are the live processes of the sample before; without them, no work is saved.
  const std::vector<Identity>& identify(const Snapshot& snapshot,
                                        std::span<const ProcessState> last = {});

 private:
  [[nodiscard]] bool still_hold(const Snapshot& snapshot, std::span<const ProcessState> last) const;
  std::vector<Identity> apply_rules(const Snapshot& snapshot);

  std::map<ProcessKey, Member> members_;
  // The last result, and what it was worked out from.
  std::vector<Identity> identities_;
  std::map<std::string, Container> containers_;
  int64_t identified_ns_ = 0;
  bool settled_ = false;
};

}  // namespace oomcast
