#include "agent/sources/python/heap/containers.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace oomcast::heap {
namespace {

// In an lru_cache, from 3.10 to 3.14.
constexpr Address kCacheEntriesAt = 72;
constexpr Address kCacheMaxsizeAt = 96;

// Steps of the golden ratio visit every index once, and spread any first few evenly.
std::vector<uint64_t> spread_indices(uint64_t count, uint64_t most) {
  auto step = static_cast<uint64_t>(static_cast<double>(count) * 0.618034) + 1;
  while (std::gcd(step, count) > 1 && count > 0) ++step;
  std::vector<uint64_t> indices(std::min(count, most));
  for (uint64_t i = 0; i < indices.size(); ++i) indices[i] = i * step % count;
  return indices;
}

std::vector<Item> sample_slots(Memory& memory, const Entries& entries, uint64_t most) {
  std::vector<Item> items;
  if (entries.values.count >= kMostItems) return items;
  for (const uint64_t index : spread_indices(entries.values.count, most)) {
    if (const Address value = memory.get(entries.values.at(index)); value != 0)
      items.push_back({entries.keys.count > 0 ? memory.get(entries.keys.at(index)) : 0, value});
  }
  return items;
}

// A deque is a chain of blocks, each with a link, 64 items and another link. Only the last blocks
// of a long one are read.
std::vector<Item> sample_deque(Memory& memory, Address deque, uint64_t most) {
  constexpr uint64_t kPerBlock = 64;
  constexpr uint64_t kMostBlocks = 64;
  const uint64_t unused = kPerBlock - 1 - memory.get(deque + 48) % kPerBlock;  // in the last block
  const uint64_t count = std::min(memory.get(deque + kSizeAt), kPerBlock * kMostBlocks - unused);
  std::vector<Address> blocks{memory.get(deque + 32)};
  while (blocks.size() * kPerBlock < count + unused) blocks.push_back(memory.get(blocks.back()));
  std::vector<Item> items;
  for (const uint64_t index : spread_indices(count, most)) {
    const uint64_t from_end = index + unused;
    const Address block = blocks[from_end / kPerBlock];
    items.push_back({0, memory.get(block + kWord * (kPerBlock - from_end % kPerBlock))});
  }
  return items;
}

// SimpleQueue's ring: the index of the next item to get, the items, their capacity and their count.
std::vector<Item> sample_ring(Memory& memory, Address queue, uint64_t most) {
  const uint64_t first = memory.get(queue + 32);
  const Slots ring{memory.get(queue + 40), kWord, memory.get(queue + 48)};
  const uint64_t count = std::min({memory.get(queue + 56), ring.count, kMostItems});
  std::vector<Item> items;
  for (const uint64_t index : spread_indices(count, most))
    items.push_back({0, memory.get(ring.at((first + index) % ring.count))});
  return items;
}

// A pointer to the callbacks, and their count. Each has a function, arguments and keywords.
std::vector<Item> sample_callbacks(Memory& memory, Address table, uint64_t most) {
  const Slots callbacks{memory.get(table), kWord, memory.get<uint32_t>(table + kWord)};
  std::vector<Item> items = sample_slots(memory, {{}, callbacks}, most);
  for (Item& item : items) {
    const Address arguments = memory.get(item.value + kWord);
    const Address keywords = memory.get(item.value + 2 * kWord);
    const bool has_arguments = memory.get(arguments + kSizeAt) > 0 || keywords == 0;
    item = {has_arguments ? arguments : keywords, memory.get(item.value)};
  }
  return items;
}

}  // namespace

uint64_t length_of(Reader& reader, Address container, Form form) {
  if (form == Form::exit_callbacks) return reader.memory.get<uint32_t>(container + kWord);
  const Address at = form == Form::set ? 24 : form == Form::ring_queue ? 56 : kSizeAt;
  const uint64_t length = reader.memory.get(container + at);
  return length < kMostItems ? length : 0;
}

uint64_t capacity_of(Reader& reader, Address container, Form form) {
  if (form != Form::deque && form != Form::lru_cache) return 0;
  const uint64_t most = reader.memory.get(container + (form == Form::deque ? 64 : kCacheMaxsizeAt));
  return most < kMostItems ? most : 0;
}

Address entries_of_cache(Reader& reader, Address cache) {
  return reader.memory.get(cache + kCacheEntriesAt);
}

std::vector<Item> sample_items(Reader& reader, Address container, Form form, uint64_t most) {
  Memory& memory = reader.memory;
  switch (form) {
    case Form::list:
      return sample_slots(
          memory, {{}, {memory.get(container + 24), kWord, length_of(reader, container, form)}},
          most);
    case Form::tuple:
      return sample_slots(memory, {{}, reader.tuple_items(container)}, most);
    case Form::dict:
      return sample_slots(memory, reader.dict_entries(container), most);
    case Form::set:  // the mask of its table, and the table, of keys and hashes
      return sample_slots(
          memory, {{}, {memory.get(container + 40), 2 * kWord, memory.get(container + 32) + 1}},
          most);
    case Form::deque:
      return sample_deque(memory, container, most);
    case Form::exit_callbacks:
      return sample_callbacks(memory, container, most);
    default:
      return sample_ring(memory, container, most);
  }
}

// From 3.11, most classes keep the dict's pointer in front of the object, and make no dict until
// one is asked for. Until then, the values are an array that goes with the class's keys.
Attributes attributes_of(Reader& reader, Address object, const Type& type) {
  constexpr uint64_t kInlineValues = 1 << 2;
  constexpr uint64_t kManagedDict = 1 << 4;
  Memory& memory = reader.memory;
  const unsigned minor = reader.target.minor;
  Address dict = 0;
  Address values = 0;
  if (minor == 10 || (type.flags & kManagedDict) == 0) {
    if (type.dict_offset != 0) dict = memory.get(object + type.dict_offset);
  } else {
    dict = memory.get(object - 3 * kWord);
    if (minor == 11 && dict == 0) values = memory.get(object - 4 * kWord);
    if (minor == 12 && (dict & 1) != 0) values = std::exchange(dict, 0) + 1;
    if (minor >= 13 && dict == 0 && (type.flags & kInlineValues) != 0 &&
        memory.get<uint8_t>(object + type.size + 3) != 0)  // the values' "valid" flag
      values = object + type.size;
  }
  if (values == 0) return {dict, dict == 0 ? Entries() : reader.dict_entries(dict)};
  return {0, reader.split_entries(memory.get(type.address + reader.layout.cached_keys), values)};
}

}  // namespace oomcast::heap
