#include "agent/sources/python/heap/arrays.h"

#include <algorithm>

#include "agent/base/text.h"

namespace oomcast::heap {

uint64_t Arrays::elements_in(const Slots& lengths) {
  uint64_t elements = 1;
  for (uint64_t i = 0; i < lengths.count; ++i) elements *= memory_.get(lengths.at(i));
  return elements;
}

// PyArrayObject has data, a number of dimensions, their lengths, their strides, a base, a dtype and
// flags. An array that owns its data is contiguous, so its longest axis spans all of it.
ArrayData Arrays::read_ndarray(Address array) {
  constexpr uint32_t kOwnsData = 0x4;
  constexpr uint32_t kMostDimensions = 64;
  const Address base = memory_.get(array + 48);
  const bool is_view = base != 0 && memory_.get(base + kTypeAt) == memory_.get(array + kTypeAt);
  const Address owner = is_view ? base : array;
  if ((memory_.get<uint32_t>(owner + 64) & kOwnsData) == 0) return {.base = base};
  ArrayData found{.data = memory_.get(owner + 16),
                  .storage = owner + 1,  // the array's own address marks it as visited
                  .references = is_view ? memory_.get<uint32_t>(owner) : 1};
  if (is_view) {
    found.elements = elements_in({memory_.get(array + 32), kWord,
                                  std::min(memory_.get<uint32_t>(array + 24), kMostDimensions)});
  }
  const Slots lengths{memory_.get(owner + 32)};
  const Slots strides{memory_.get(owner + 40)};
  for (uint32_t i = 0; i < std::min(memory_.get<uint32_t>(owner + 24), kMostDimensions); ++i)
    found.bytes = std::max(found.bytes, memory_.get(lengths.at(i)) * memory_.get(strides.at(i)));
  return found;
}

// A graph's node has its longest path to a leaf in its second field. Its base class either points
// back to it and takes three words, or takes two.
uint64_t Arrays::graph_depth(Address autograd_meta) {
  constexpr uint64_t kWordsToGradFn = 7;
  // It starts with a name. An empty std::string points to its own buffer, which has stale words.
  const bool has_buffer = memory_.get(autograd_meta + kWord) == autograd_meta + 3 * kWord;
  for (uint64_t i = has_buffer ? 5 : 1; i < kWordsToGradFn && autograd_meta != 0; ++i) {
    const Address node = memory_.get(autograd_meta + i * kWord);
    const std::string& name = classes_.of_object(node);
    if (name.starts_with("N5torch8autograd") && !has_substring(name, "AccumulateGrad"))
      return memory_.get<uint32_t>(node + (memory_.get(node + kWord) == node ? 4 : 3) * kWord);
  }
  return 0;
}

// TensorImpl has a number of dimensions, five lengths, five strides, an offset, and the product of
// the lengths, by which the place of these fields is recognised.
uint64_t Arrays::elements_of_tensor(Address impl) {
  constexpr uint64_t kMostDimensions = 5;
  for (Address at = impl + 6 * kWord; at < impl + 12 * kWord; at += kWord) {
    const uint64_t dimensions = memory_.get(at);
    const uint64_t elements = memory_.get(at + (2 * kMostDimensions + 2) * kWord);
    if (dimensions > 0 && dimensions <= kMostDimensions &&
        elements == elements_in({at + kWord, kWord, dimensions}))
      return elements;
  }
  return 0;
}

// PyTorch's structures differ between releases, so their fields are recognised by their classes.
// TensorImpl and StorageImpl start with the same reference counts, of two or three words. After
// them, the first has its storage and its autograd data. The second has a pointer to the data, two
// words for freeing it, the device and the size.
ArrayData Arrays::read_tensor(Address tensor) {
  Address impl = memory_.get(tensor + kHeaderBytes);
  if (impl <= 1) impl = memory_.get(tensor + kHeaderBytes + kWord);  // older releases have a flag
  for (const Address header : {2 * kWord, 3 * kWord}) {
    const Address storage = memory_.get(impl + header);
    if (!has_substring(classes_.of_object(storage), "StorageImpl")) continue;
    const bool on_cpu = memory_.get<uint8_t>(storage + header + 3 * kWord) == 0;
    // From 2.10 the counts' top bit says that one reference is the storage's own Python object's.
    const uint64_t counts = memory_.get(storage + kWord);
    ArrayData found{.bytes = on_cpu ? memory_.get(storage + header + 4 * kWord) : 0,
                    .data = memory_.get(storage + header),
                    .storage = storage,
                    .references = static_cast<uint32_t>(counts - (counts >> 63)),
                    .graph_depth = graph_depth(memory_.get(impl + header + kWord)),
                    .elements = elements_of_tensor(impl)};
    // A view also keeps the tensor that it was cut from, which has a reference of its own.
    if (found.is_small_slice() && found.references == 2) found.references = 1;
    return found;
  }
  return {.unsized = true};
}

// The fields of these libraries move with each release. So each step takes the first pointer to an
// object with that text in its class, or with any class or none for an empty text. Returns the last
// object, or 0.
Address Arrays::follow_route(Address object, std::span<const std::string_view> route) {
  constexpr uint64_t kMostBytes = 512;
  constexpr int64_t kMostWastedReads = 200'000;
  if (route.empty()) return object;
  // malloc's size, in front of the object, keeps the search out of its neighbours.
  const uint64_t size = (memory_.get(object - kWord) & ~uint64_t{7}) - kWord;
  const Address end = object + (size % 16 == kWord ? std::min(size, kMostBytes) : kMostBytes);
  const int64_t wasted_before = wasted_reads_;
  for (Address at = object; at < end && wasted_reads_ < kMostWastedReads; at += kWord) {
    ++wasted_reads_;
    const Address next = memory_.get(at);
    if (memory_.kind_at(next) != Region::Kind::anonymous ||
        !has_substring(classes_.of_object(next), route.front()))
      continue;
    if (const Address last = follow_route(next, route.subspan(1)); last != 0) {
      wasted_reads_ = wasted_before;
      return last;
    }
  }
  return 0;
}

// XLA's AlignedMemory, like its siblings, has the data and its size.
ArrayData Arrays::read_jax_array(Address array) {
  static constexpr std::array<std::string_view, 6> kRoute{"PjRtArray",    "Buffer", "",
                                                          "CpuRawBuffer", "",       "MemoryE"};
  const Address owner = follow_route(array, kRoute);
  const ArrayData found{memory_.get(owner + 2 * kWord), memory_.get(owner + kWord), owner};
  const Region* region = memory_.region_at(found.data);
  const bool is_sound =
      region != nullptr && found.bytes > 0 && memory_.region_at(found.bytes) == nullptr;
  return is_sound ? found : ArrayData{.unsized = true};
}

// Buffer<T> has a count of references, the data, its allocator and the number of elements. Each
// tensor holds two of those references.
ArrayData Arrays::read_eager_tensor(Address tensor) {
  static constexpr std::array<std::string_view, 2> kRoute{"TensorHandle", "6BufferI"};
  const Address buffer = follow_route(tensor, kRoute);
  if (buffer == 0) return {.unsized = true};
  const uint64_t each = element_bytes(classes_.of_object(buffer));
  return {.bytes = each * memory_.get(buffer + 4 * kWord),
          .data = memory_.get(buffer + 2 * kWord),
          .storage = buffer,
          .references = memory_.get<uint32_t>(buffer + kWord) / 2,
          .unsized = each == 0};
}

ArrayData Arrays::read(Address object, Form form) {
  switch (form) {
    case Form::string:
      return {reader_.string_bytes(object)};
    case Form::typed_array:  // its descriptor has a type code, then the size of an item
      return {memory_.get(object + kSizeAt) * memory_.get<uint32_t>(memory_.get(object + 40) + 4)};
    case Form::string_io:
      return {memory_.get(object + 32)};
    case Form::ndarray:
      return read_ndarray(object);
    case Form::tensor:
      return read_tensor(object);
    case Form::jax_array:
      return read_jax_array(object);
    case Form::eager_tensor:
      return read_eager_tensor(object);
    default:
      return {memory_.get(object + kSizeAt)};
  }
}

}  // namespace oomcast::heap
