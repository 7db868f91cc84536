#include "agent/analysis/timeline/node_merger.h"

#include <algorithm>

namespace oomcast {

void NodeMerger::add(std::string name, RecordingSummary recording,
                     const std::set<ProcessKey>& processes) {
  all_.samples += recording.samples;
  Node node{.summary = {.name = std::move(name), .outcome = Outcome::incomplete},
            .processes = processes};
  if (!recording.domains.empty()) {
    all_.health = recording.health;
    DomainSummary& domain = node.domain.emplace(std::move(recording.domains.front()));
    domain.node = node.summary.name;
    std::set<int32_t> ranks;
    for (const SlotSummary& slot : domain.slots) {
      if (const auto& rank = slot.latest.identity.rank) ranks.insert(*rank);
    }
    node.summary.ranks.assign(ranks.begin(), ranks.end());
    node.summary.outcome = domain.outcome;
    node.summary.peak = domain.peak;
    node.summary.limit = domain.basis ? domain.basis->domain.sample.limit : 0;
    node.fullest = domain.fullest;
  }
  const auto same = std::ranges::find_if(nodes_, [&](const Node& known) {
    return std::ranges::any_of(processes, [&](auto& key) { return known.processes.contains(key); });
  });
  if (same != nodes_.end()) {
    if (same->rank() <= node.rank()) return;
    nodes_.erase(same);
  }
  const auto place = std::ranges::upper_bound(nodes_, node.rank(), {}, &Node::rank);
  nodes_.insert(place, std::move(node));
  if (nodes_.size() > kMostDomains) nodes_[kMostDomains].domain.reset();
}

RecordingSummary NodeMerger::finish() && {
  for (Node& node : nodes_) {
    if (node.domain) all_.domains.push_back(std::move(*node.domain));
    if (nodes_.size() > 1) all_.nodes.push_back(std::move(node.summary));
  }
  all_.domain_count = nodes_.size();
  return std::move(all_);
}

}  // namespace oomcast
