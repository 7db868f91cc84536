// Follows references from variables to objects. Attributes are followed first, breadth first, so
// that an object gets its shortest name; then the items of each container, or a sample of them.
#pragma once

#include "agent/sources/python/heap/address_set.h"
#include "agent/sources/python/heap/arrays.h"
#include "agent/sources/python/heap/shares.h"

namespace oomcast::heap {

class Walk {
 public:
  Walk(Reader& reader, const Modules& modules, Types& types, size_t most_nodes);

  // The variables of a module, or of a class. With `only`, the one of that name.
  void add_variables(Address dict, Step start, Address only = 0);
  // `function` is the name that its local variables get.
  void add_frame(uint32_t parent, Address frame, Address function = 0);
  // `module` is the name of atexit, and `interpreter` has its callbacks.
  void add_exit_callbacks(Address interpreter, Address module);
  // An object that no variable has led to, with what it keeps. Returns its node, or 0.
  uint32_t add_unreached(Address object, const Type& type);

  // Never enters the object.
  void skip(Address object) { seen_.insert(object); }
  // From now on, the variables of a library's classes are followed too.
  void enter_library_classes() { library_classes_ = true; }

  // Follows the attributes of what has been added, and then, with `finish`, the items too.
  void follow_attributes();
  void finish();

  // Null unless a live object is at the address.
  const Type* type_of(Address object);
  [[nodiscard]] bool has_seen(Address object) const { return seen_.contains(object); }
  [[nodiscard]] bool is_full() const { return tree_.size() >= most_nodes_; }
  Tree& tree() { return tree_; }
  // Call it once, after the last object has been added.
  void settle_weights();

 private:
  struct Temporary {
    uint32_t parent = 0;
    Address object = 0;
    Address function = 0;
  };

  static constexpr size_t kMostNodesOfItem = 30'000;
  // Of a linked list or of nested containers, this many are read. The last half stand for the rest.
  static constexpr unsigned kLongestChain = 128;

  uint32_t add_node(uint32_t parent, Address object, const Type* type, Step step);
  uint32_t follow(uint32_t parent, Address object, const Step& step);
  void add_array(uint32_t parent, Address object, const Type& type, const Step& step);
  void add_class(Address type);
  void expand_until(size_t limit);
  void expand(uint32_t index);
  void expand_attributes(uint32_t index);
  void expand_torch_members(uint32_t index, Address dict);
  void expand_function(uint32_t index);
  void expand_generator(uint32_t index);
  void expand_words(uint32_t index, Address from);
  Step attribute_step(uint32_t index, Address label, Step::Label label_kind);
  void follow_link(uint32_t index, Address next);
  void follow_largest_items(uint32_t index, unsigned depth);
  void count_nested(uint32_t index);
  void stand_for_rest(uint32_t last, float rest);
  void expand_containers(size_t first, unsigned depth);
  void expand_items(uint32_t index, unsigned depth);

  Reader& reader_;
  Memory& memory_;
  const Modules& modules_;
  Types& types_;
  Arrays arrays_;
  size_t most_nodes_;
  size_t limit_;  // of the tree's size, for the part that is being walked
  Tree tree_{1};
  size_t expanded_ = 1;
  AddressSet seen_;
  Shares shares_;
  std::vector<uint32_t> containers_;  // whose items have not been followed yet
  std::vector<uint32_t> cut_links_;   // the last elements read of long linked lists
  std::vector<Temporary> temporaries_;
  // A library's callback is a poor name for the object that it is bound to, so it is followed only
  // after the temporaries.
  std::vector<uint32_t> library_methods_;
  // So is a library's local variable for an array that an attribute has too.
  std::vector<std::pair<Address, Step>> library_arrays_;
  bool defers_methods_ = true;
  size_t steps_ = 0;  // references followed, which measures the work
  bool library_classes_ = false;
  bool in_sample_ = false;          // below a container of which only some items are followed
  bool stands_for_others_ = false;  // below an item that may get a weight
  Address unreached_ = 0;           // the object that add_unreached is walking from
  bool leads_back_ = false;         // to that object
};

}  // namespace oomcast::heap
