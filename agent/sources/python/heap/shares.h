// Divides an object among the references to it. A sampled item stands for many, so an object that
// twenty items refer to would otherwise be counted twenty times.
#pragma once

#include <unordered_map>
#include <vector>

#include "agent/sources/python/heap/tree.h"

namespace oomcast::heap {

class Shares {
 public:
  // Past its part of `most_nodes`, an object counts in full.
  explicit Shares(size_t most_nodes) : most_nodes_(most_nodes) {}

  // `references` is the object's reference count.
  void add(Address object, uint32_t node, uint32_t references);
  // Another reference to an object, from the node `from`.
  void meet_again(Address object, uint32_t from);

  // Weights each object by the share of its references that the walk has met. Call it once, when
  // the walk has ended.
  void apply(Tree& tree) const;

 private:
  struct Shared {
    uint32_t node = 0;
    uint32_t references = 0;
    std::vector<uint32_t> met_from;  // besides its parent
  };

  size_t most_nodes_;
  size_t meetings_ = 0;
  std::unordered_map<Address, Shared> objects_;
};

}  // namespace oomcast::heap
