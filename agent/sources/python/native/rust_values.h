// Measures what a Rust value owns. Its memory has no pointers into its library, but vectors and
// hash tables state their capacity, which can be checked against malloc's own size.
#pragma once

#include <unordered_set>

#include "agent/sources/python/native/glibc_heap.h"
#include "agent/sources/python/native/resident_pages.h"

namespace oomcast::heap {

class RustValues {
 public:
  RustValues(Memory& memory, GlibcHeap& glibc, const ResidentPages& gained)
      : memory_(memory), glibc_(glibc), gained_(gained) {}

  // An estimate of the gained bytes that the value at this place owns. No allocation counts twice.
  double owned_by(Address value, uint64_t size, unsigned depth = 0);

 private:
  struct Allocation {
    Address begin = 0;
    uint64_t size = 0;
    uint64_t slot_bytes = 0;
    uint64_t slots = 0;
    uint64_t items = 0;
    Address control = 0;  // of a hash table: a byte for each slot, from the last slot to the first
  };

  std::optional<Allocation> table_at(Address field);
  std::optional<Allocation> vector_at(Address field);
  std::optional<Allocation> arc_at(Address field);
  double measure(const Allocation& allocation, unsigned depth);

  Memory& memory_;
  GlibcHeap& glibc_;
  const ResidentPages& gained_;
  std::unordered_set<Address> seen_;
  unsigned nesting_ = 0;
};

}  // namespace oomcast::heap
