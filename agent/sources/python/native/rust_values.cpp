#include "agent/sources/python/native/rust_values.h"

#include <algorithm>
#include <bit>

namespace oomcast::heap {
namespace {

constexpr uint64_t kLargestValue = 2048;
constexpr uint64_t kMostSlots = uint64_t{1} << 32;
constexpr size_t kMostAllocations = 8192;
constexpr unsigned kDeepestValue = 8;

// Whether malloc gives a chunk of this size for the request. One that it maps has whole pages.
bool is_chunk_for(uint64_t request, uint64_t chunk) {
  return chunk > request && chunk - request <= (chunk % kPageBytes == 0 ? kPageBytes + 32 : 40);
}

}  // namespace

// HashMap has a pointer to its control bytes, its number of slots less one, the number that it may
// still fill, and its number of items. The slots precede the control bytes.
std::optional<RustValues::Allocation> RustValues::table_at(Address field) {
  constexpr uint64_t kLargestSlot = 256;
  const Address control = memory_.get(field);
  const uint64_t slots = memory_.get(field + kWord) + 1;
  const uint64_t items = memory_.get(field + 3 * kWord);
  if (!std::has_single_bit(slots) || slots < 4 || slots > kMostSlots || items == 0 ||
      items > slots || memory_.get(field + 2 * kWord) > slots - items)
    return std::nullopt;
  for (uint64_t each = 4; each <= kLargestSlot; each += 4) {
    const Address begin = control - each * slots;
    if (const uint64_t size = glibc_.size_at(begin); is_chunk_for((each + 1) * slots + 8, size))
      return Allocation{begin, size, each, slots, items, control};
  }
  return std::nullopt;
}

// Vec and String have a capacity before the pointer, and a length after it.
std::optional<RustValues::Allocation> RustValues::vector_at(Address field) {
  const uint64_t capacity = memory_.get(field - kWord);
  const uint64_t length = memory_.get(field + kWord);
  if (length == 0 || length > capacity || capacity > kMostSlots) return std::nullopt;
  const Address begin = memory_.get(field);
  const uint64_t size = glibc_.size_at(begin);
  const uint64_t most = (std::max(size, kWord) - kWord) / capacity;
  const uint64_t each = most > kWord && length < 8 ? most - most % kWord : most;
  if (each == 0 || !is_chunk_for(each * capacity, size)) return std::nullopt;
  return Allocation{begin, size, each, length, length};
}

// Arc's value follows two counts of references.
std::optional<RustValues::Allocation> RustValues::arc_at(Address field) {
  constexpr uint64_t kMostReferences = 64;
  const Address begin = memory_.get(field);
  if (memory_.get(begin) - 1 >= kMostReferences || memory_.get(begin + kWord) != 1)
    return std::nullopt;
  const uint64_t size = glibc_.size_at(begin);
  if (size == 0 || size > kLargestValue) return std::nullopt;
  return Allocation{begin, size, size - kWord, 1, 1};
}

// A few of the items stand for all, and fewer at each depth.
double RustValues::measure(const Allocation& allocation, unsigned depth) {
  constexpr uint8_t kEmptySlot = 0x80;
  const auto& [begin, size, each, slots, items, control] = allocation;
  const bool is_gained = gained_.contains(begin + each * slots / 2);
  const double own = is_gained ? static_cast<double>(size) : 0;
  if (each < 3 * kWord || each % kWord != 0) return own;
  const uint64_t probes = std::min<uint64_t>(slots, std::max(128U >> (2 * depth), 6U));
  double sum = 0;
  double read = 0;
  for (uint64_t i = 0; i < probes; ++i) {
    const uint64_t slot = i * slots / probes;
    if (control != 0 && (memory_.get<uint8_t>(control + slots - 1 - slot) & kEmptySlot) != 0)
      continue;
    sum += owned_by(begin + slot * each, each, depth + (items > 1 ? 1 : 0));
    ++read;
  }
  return own + sum * static_cast<double>(items) / std::max(read, 1.0);
}

double RustValues::owned_by(Address value, uint64_t size, unsigned depth) {
  if (nesting_ == kDeepestValue) return 0;
  ++nesting_;
  double bytes = 0;
  for (Address at = value; at < value + std::min(size, kLargestValue); at += kWord) {
    const Address target = memory_.get(at);
    if (target % 16 != 0 || memory_.kind_at(target) != Region::Kind::anonymous) continue;
    auto found = table_at(at);
    if (!found) found = vector_at(at);
    if (!found) found = arc_at(at);
    if (found && seen_.size() < kMostAllocations && seen_.insert(found->begin).second)
      bytes += measure(*found, depth);
  }
  --nesting_;
  return bytes;
}

}  // namespace oomcast::heap
