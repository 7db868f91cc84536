#include "agent/sources/python/heap/shares.h"

#include <algorithm>

namespace oomcast::heap {

void Shares::add(Address object, uint32_t node, uint32_t references) {
  constexpr size_t kNodesForEachObject = 16;
  if (references > 1 && objects_.size() < most_nodes_ / kNodesForEachObject)
    objects_.try_emplace(object, Shared{node, references});
}

void Shares::meet_again(Address object, uint32_t from) {
  const auto found = objects_.find(object);
  if (found == objects_.end()) return;
  if (++meetings_ <= most_nodes_) {
    found->second.met_from.push_back(from);
  } else {
    objects_.erase(found);
  }
}

void Shares::apply(Tree& tree) const {
  if (objects_.empty()) return;
  std::vector<float> stands_for(tree.size(), 1);
  for (size_t i = 1; i < tree.size(); ++i)
    stands_for[i] = std::min(stands_for[tree[i].parent] * tree[i].weight, kLargestWeight);
  for (const auto& [address, object] : objects_) {
    Node& node = tree[object.node];
    // Its graph can refer to a tensor too, and the walk does not go there.
    if (node.keeping == Keeping::graph) continue;
    const float copies = stands_for[node.parent];
    float met = copies;
    for (const uint32_t from : object.met_from) met += stands_for[from];
    // It exists once, even if the walk met few of its references.
    node.weight *= std::clamp(met / static_cast<float>(object.references), 1.F, copies) / copies;
  }
}

}  // namespace oomcast::heap
