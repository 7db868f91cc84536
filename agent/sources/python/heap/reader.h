// CPython's strings, tuples, dicts and frames, as they lie in memory.
#pragma once

#include <unordered_map>

#include "agent/sources/python/heap/memory.h"
#include "agent/sources/python/python_layouts.h"

namespace oomcast::heap {

// Offsets that are the same from 3.10 to 3.14.
inline constexpr Address kTypeAt = 8;
inline constexpr Address kSizeAt = 16;  // ob_size, and a dict's or a str's length
inline constexpr Address kHeaderBytes = 16;
inline constexpr Address kTypeNameAt = 24;
inline constexpr Address kTypeFlagsAt = 168;
inline constexpr Address kTypeDictAt = 264;

// A larger count comes from memory that is no container.
inline constexpr uint64_t kMostItems = uint64_t{1} << 32;

// A table of object pointers: `count` entries that are `stride` bytes apart. Entries can be null.
struct Slots {
  Address first = 0;
  uint64_t stride = kWord;
  uint64_t count = 0;

  [[nodiscard]] Address at(uint64_t index) const { return first + index * stride; }
};

struct Entries {
  Slots keys;
  Slots values;
};

struct Code {
  Address name = 0;
  bool own = false;
  std::vector<Address> local_names;  // arguments first, and free variables last
  uint32_t arguments = 0;
  uint32_t stack_size = 0;
};

class Reader {
 public:
  Reader(Memory& process_memory, const bl_target& interpreter);

  // Empty unless `object` is a str. Only for names, so it is cut at 200 characters.
  const std::string& text(Address object);
  uint64_t string_bytes(Address object);

  Slots tuple_items(Address tuple);
  Entries dict_entries(Address dict);
  // Of a dict whose keys are shared by the instances of a class.
  Entries split_entries(Address keys, Address values);
  // The value of a str key among the first entries of a module's or a class's dict, or 0.
  Address find_early(Address dict, std::string_view key);

  // Null unless `object` is a code object.
  const Code* code(Address object);
  // Those that `code` has read, by address.
  [[nodiscard]] const std::unordered_map<Address, Code>& codes() const { return codes_; }
  // The names of those of the user's functions that `code` has read, and that use the name.
  std::vector<std::string> functions_using(Address name);
  Address code_of_frame(Address frame) { return reference(frame + target.layout.code); }
  // Outermost first.
  std::vector<Address> frames_of_thread(Address thread);

  // From 3.14, a frame's references have flags in their lowest bits.
  Address reference(Address address) { return memory.get(address) & ~Address{3}; }

  Memory& memory;
  const bl_target& target;
  const HeapLayout& layout;

 private:
  bool has_type_flag(Address object, unsigned bit);
  uint64_t character_bytes(Address object);
  Entries entries_of_keys(Address keys);

  std::unordered_map<Address, std::string> texts_;
  std::unordered_map<Address, Code> codes_;
};

}  // namespace oomcast::heap
