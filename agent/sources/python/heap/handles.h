// Finds the Python objects through which a job uses the libraries that are known to keep memory.
#pragma once

#include "agent/sources/python/heap/groups.h"

namespace oomcast::heap {

class Handles {
 public:
  // The likeliest of each type. A wrapper of a function counts only if references to that
  // function's code pile up, as they do with each compiled program.
  std::vector<Handle> find(const Tree& tree, Reader& reader, CodeNames& code);

 private:
  std::unordered_map<Address, uint32_t> first_references_;  // by code object
};

}  // namespace oomcast::heap
