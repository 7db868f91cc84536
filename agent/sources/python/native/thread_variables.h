// The thread-local variables of libraries that were loaded at run time. They are found with glibc
// from 2.34 on x86-64 only.
#pragma once

#include "agent/sources/python/native/glibc_heap.h"

namespace oomcast::heap {

// Memory that is known to be a library's: one of its Python objects, or its variables.
struct LibraryValue {
  std::string_view file;
  Address address = 0;
  uint64_t size = 0;
  double weight = 1;  // how many like it there are
};

// A block of variables is recognised by its size, so those of libraries of one size are left out.
std::vector<LibraryValue> thread_variables(Memory& memory, GlibcHeap& glibc);

}  // namespace oomcast::heap
