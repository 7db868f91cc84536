// The classes of C++ objects, from their run-time type information. Stripping leaves that in place.
#pragma once

#include <unordered_map>

#include "agent/sources/python/heap/memory.h"

namespace oomcast::heap {

class CppClasses {
 public:
  explicit CppClasses(Memory& memory) : memory_(memory) {}

  // The mangled name; empty unless a library has a virtual table at the address. The name too must
  // be in a library's file, so it is never the job's data.
  const std::string& of_table(Address table);
  const std::string& of_object(Address object) { return of_table(memory_.get(object)); }

 private:
  Memory& memory_;
  std::unordered_map<Address, std::string> names_;
};

// "xla::HloModule", without template arguments, and for a shared_ptr's block the class that it
// holds. Empty if the name is malformed.
std::string readable_class(const std::string& mangled);

// Of the numbers in a class such as Buffer<float>; 0 for any other class.
uint64_t element_bytes(std::string_view mangled);

}  // namespace oomcast::heap
