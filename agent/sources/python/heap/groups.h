// Adds up a walk's objects by name.
#pragma once

#include "agent/sources/python/heap/code_names.h"
#include "agent/sources/python/heap/tree.h"

namespace oomcast::heap {

using GroupId = uint64_t;  // the same for the same group in each census of a process

struct GroupCount {
  Totals totals;
  double items = 0;
  double instances = 0;  // how many containers or arrays have the name
  double capacity = 0;   // 0 unless each of its containers has one
};

struct Group {
  GroupCount count;
  uint32_t node = 0;  // the instance that stands for most bytes
  bool has_unbounded = false;
};

using Groups = std::unordered_map<GroupId, Group>;

// Rounds a count, which a damaged heap can make larger than any integer.
int64_t whole(double number);

// Leaves each node's totals as those of its whole subtree.
Groups add_up(Tree& tree);

// The groups of the containers through which the walk came to the node, nearest first.
std::vector<GroupId> groups_above(const Tree& tree, uint32_t node);

// The node at which the last attribute or variable in the node's name was followed.
const Node& last_named(const Tree& tree, uint32_t node);

std::string name_of(const Tree& tree, uint32_t index, Reader& reader, CodeNames& code);
HeldObjects describe(const Tree& tree, const Group& group, Reader& reader, CodeNames& code);

}  // namespace oomcast::heap
