// The items of Python's containers, and the attributes of its instances.
#pragma once

#include "agent/sources/python/heap/types.h"

namespace oomcast::heap {

struct Item {
  Address key = 0;  // of a dict's entry
  Address value = 0;
};

uint64_t length_of(Reader& reader, Address container, Form form);

// The most items that a deque or an lru_cache can hold; 0 for no limit, and for other containers.
uint64_t capacity_of(Reader& reader, Address container, Form form);

// The dict in which an lru_cache keeps its entries.
Address entries_of_cache(Reader& reader, Address cache);

// All the items of a small container, and a few hundred of a large one. Any first part of the
// result is spread evenly over the container, and the same container gives the same result.
std::vector<Item> sample_items(Reader& reader, Address container, Form form, uint64_t most = 384);

// An instance's attributes, apart from __slots__.
struct Attributes {
  Address dict = 0;  // 0 while the interpreter keeps them without one
  Entries entries;
};
Attributes attributes_of(Reader& reader, Address object, const Type& type);

}  // namespace oomcast::heap
