// The heaps of glibc's malloc, and the free chunks in them. It needs no symbols.
#pragma once

#include <bitset>
#include <map>
#include <optional>

#include "agent/sources/python/heap/memory.h"

namespace oomcast::heap {

class GlibcHeap {
 public:
  // What malloc has free in one page.
  struct FreeWords {
    std::bitset<kPageWords> words;
    uint64_t largest_chunk = 0;
    bool in_thread_arena = false;
  };

  // The words of a page from `first` up to `end`.
  struct WordRange {
    size_t first = 0;
    size_t end = 0;
  };

  explicit GlibcHeap(Memory& memory);

  // False where another allocator has taken malloc's place, or the C library is another.
  [[nodiscard]] bool is_in_use() const { return !arenas_.empty(); }
  [[nodiscard]] size_t arena_count() const { return arenas_.size(); }
  // False if there were too many free chunks to list.
  [[nodiscard]] bool is_fully_read() const { return chunks_left_ > 0; }

  // Whether it is in the main heap or in a thread arena's.
  bool holds(Address address);
  // All of those, in the order of their addresses.
  std::vector<Region> heaps();
  [[nodiscard]] FreeWords free_in(Address page, const PageWords& words) const;

  // Of the allocation in use that starts at the address; 0 if there is none.
  uint64_t size_at(Address address);
  // The small allocation in use that has this word, if all of it is in the page.
  static std::optional<WordRange> allocation_around(const PageWords& words, size_t index);

 private:
  struct FreeChunk {
    Address begin = 0;
    Address end = 0;
    bool in_thread_arena = false;
  };

  bool read_arenas(Address top_field);
  void read_bin(Address bin, bool in_thread_arena);
  void add_free(Address chunk, bool in_thread_arena);

  Memory& memory_;
  std::vector<Address> arenas_;  // the main one first
  Address top_offset_ = 0;       // within an arena
  std::vector<FreeChunk> free_;  // in the order of their addresses
  size_t chunks_left_;
  std::map<Address, bool> is_thread_heap_;
};

}  // namespace oomcast::heap
