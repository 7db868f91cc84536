// Whose a job is, and how what is bounded is shared among owners.
#pragma once

#include <algorithm>
#include <span>

#include "agent/model/identity.h"

namespace oomcast {

// Each is empty where it is not known or does not apply.
struct Owner {
  std::string user;     // outside pods
  std::string account;  // Slurm's
  std::string kind;     // these two are of the pod's controller: "Job" and "bert"
  std::string name;
  PodLabels labels;

  bool operator==(const Owner&) const = default;
};

// Whom an item of a bounded store counts against. The owner is a namespace, or else a user.
struct Share {
  std::string owner;
  std::string job;

  bool operator==(const Share&) const = default;
};

Share share_of(const Workload& workload, std::optional<uint32_t> uid);

inline Share share_of(const ProcessState& process) {
  return share_of(process.identity.workload, process.sample.uid);
}

// The indices of `shares`, ordered so that the owners take turns, and so do each owner's jobs.
// Otherwise the earlier item comes first.
std::vector<size_t> fair_order(std::span<const Share> shares);

// The same for any list.
template <typename T>
std::vector<size_t> fair_order(const std::vector<T>& items, const auto& share_of_item) {
  std::vector<Share> shares(items.size());
  std::ranges::transform(items, shares.begin(), share_of_item);
  return fair_order(shares);
}

// Leaves `most` of the items, which are oldest first. What goes is the oldest of those who have
// the most.
template <typename T>
void trim_fairly(std::vector<T>& items, size_t most, const auto& share_of_item) {
  if (items.size() <= most) return;
  std::ranges::reverse(items);
  std::vector<size_t> kept = fair_order(items, share_of_item);
  kept.resize(most);
  std::ranges::sort(kept, std::greater());
  std::vector<T> left;
  left.reserve(most);
  for (const size_t index : kept) left.push_back(std::move(items[index]));
  items = std::move(left);
}

}  // namespace oomcast
