// Puts memory down to libraries and their classes, by the pointers in it or to it.
#pragma once

#include "agent/model/census.h"
#include "agent/sources/python/native/cpp_classes.h"
#include "agent/sources/python/native/glibc_heap.h"
#include "agent/sources/python/native/resident_pages.h"
#include "agent/sources/python/native/thread_variables.h"

namespace oomcast::heap {

class Owners {
 public:
  Owners(Memory& memory, GlibcHeap& glibc) : memory_(memory), glibc_(glibc), classes_(memory) {}

  // Divides `bytes` among the libraries that the page points into. False if it shows no owner, not
  // even the interpreter. Its free words must be zero.
  bool add_page(const PageWords& words, double bytes);

  // Divides at most `bytes` among the small objects, in a sample of `searched`, that point to
  // buffers in `gained`. Returns how much that was.
  double add_buffers(const ResidentPages& gained, const ResidentPages& searched, double bytes);

  // The same for what Rust's containers own, in these objects and in threads' variables.
  double add_rust_values(const ResidentPages& gained, std::vector<LibraryValue> objects,
                         double bytes);

  // The file of the library whose own variables point into the region, among those that have an
  // allocator or a pool. Empty if there is none.
  std::string pool_of(const Region& region);

  // The largest few.
  std::vector<NativeOwner> largest();

 private:
  // A library's file, with a virtual table in it if the class is known.
  using Lead = std::pair<std::string_view, Address>;

  std::optional<Lead> lead_of(Address pointer);
  std::optional<Lead> lead_of_target(Address pointer);
  std::optional<Lead> lead_of_holder(const PageWords& words, size_t index);
  double add_at_most(const std::map<Lead, double>& estimates, double bytes);
  uint64_t size_of_buffer(const PageWords& words, size_t index, Address table);
  double search(const ResidentPages& searched, const auto& is_wanted, const auto& visit);

  Memory& memory_;
  GlibcHeap& glibc_;
  CppClasses classes_;
  std::map<std::string_view, bool> serves_others_;
  std::map<Lead, double> in_pages_;
  std::map<Lead, double> in_buffers_;
};

}  // namespace oomcast::heap
