// Tells names that a programmer wrote from names that came from data, as those of
// SimpleNamespace(**row) and setattr(self, key, value) do. Only the first kind is ever shown.
#pragma once

#include <unordered_set>

#include "agent/sources/python/heap/reader.h"

namespace oomcast::heap {

// For use once a walk has ended, since it searches the code that the walk has read.
class CodeNames {
 public:
  explicit CodeNames(Reader& reader) : reader_(reader) {}

  // Whether the user's code, a running function, or a method of `type` has this identifier or
  // string literal. `type` may be 0.
  bool has(const std::string& name, Address type);

 private:
  void add_code(Address code, int depth = 0);
  void add_constant(Address constant, int depth);
  void add_function(Address function, int depth = 0);
  void add_methods(Address type);

  Reader& reader_;
  std::unordered_set<Address> read_;  // code objects, tuples and functions
  std::unordered_set<Address> classes_;
  std::unordered_set<std::string_view> names_;
  bool has_own_code_ = false;
  bool has_running_code_ = false;
};

}  // namespace oomcast::heap
