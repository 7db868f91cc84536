// The objects that a walk has reached, each under the first object that led to it.
#pragma once

#include <deque>

#include "agent/sources/python/heap/types.h"

namespace oomcast::heap {

// How an object's name follows from its parent's.
struct Step {
  enum class Kind : uint8_t {
    same,    // an inner part of its parent
    item,    // the parent's name and "[]"
    extend,  // the parent's name, a dot and `label`
    start,   // `owner`, a dot and `label`
  };
  enum class Label : uint8_t { str, c_string, type, exit_callbacks };

  Kind kind = Kind::same;
  Label label_kind = Label::str;
  Scope scope = Scope::none;
  bool own = false;
  Address owner = 0;  // a type for Scope::attribute, else the name of a module or a function
  Address label = 0;
};

// Figures that add up over a subtree.
struct Totals {
  float bytes = 0;
  float shared = 0;  // of the bytes
  float sliced = 0;  // of the bytes, those that small slices keep
  float unsized = 0;
  float graphs = 0;

  void add(const Totals& other, float weight) {
    bytes += other.bytes * weight;
    shared += other.shared * weight;
    sliced += other.sliced * weight;
    unsized += other.unsized * weight;
    graphs += other.graphs * weight;
  }
};

struct Node {
  Address address = 0;
  const Type* type = nullptr;  // null for a node that only groups others
  const Type* item_type = nullptr;
  const Type* unsized_type = nullptr;  // of most objects of unknown size below it
  uint64_t name = 0;  // a hash, which is the same for the same name in each census of a process
  Step step;          // its scope and `own` are those of the whole name
  uint32_t parent = 0;
  uint8_t extensions = 0;  // since the start of its name
  uint16_t links = 0;      // of a linked list, up to this element
  Keeping keeping = Keeping::container;
  bool counted = false;  // it could be a holder
  float weight = 1;      // how many like it its parent has, where the parent's items were sampled
  Totals totals;
  uint64_t items = 0;
  uint64_t capacity = 0;
};

inline constexpr float kLargestWeight = 1e10;

// Parents come before their children. The first node is the root, and stands for no object.
using Tree = std::deque<Node>;

}  // namespace oomcast::heap
