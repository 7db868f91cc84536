// What a census needs to know about each Python type in order to read its instances.
#pragma once

#include "agent/model/census.h"
#include "agent/sources/python/heap/modules.h"

namespace oomcast::heap {

// How an instance is laid out. It is that of the nearest base class that is written in C.
enum class Form : uint8_t {
  plain,   // refers to nothing that could grow
  object,  // has attributes only
  native,  // any of its words may refer to an object
  type,
  cell,
  function,
  generator,
  frame,
  lru_cache,
  lru_entry,
  list,
  tuple,
  dict,
  set,
  deque,
  exit_callbacks,  // no object, but the table of atexit, before 3.14
  ring_queue,      // SimpleQueue, from 3.13
  string,
  bytes,
  byte_array,
  typed_array,
  string_io,
  ndarray,
  tensor,
  jax_array,
  eager_tensor,  // of TensorFlow
};

constexpr bool is_container(Form form) {
  return form >= Form::list && form <= Form::ring_queue;
}
constexpr bool is_array(Form form) {
  return form >= Form::string;
}

struct Type {
  struct Slot {
    uint64_t offset = 0;
    Address name = 0;  // a C string
  };

  Address address = 0;
  std::string name;     // without its module
  std::string library;  // the file with its code, if that is an extension's
  Form form = Form::plain;
  Keeping keeping = Keeping::container;  // of the containers inside an instance
  bool is_class = false;                 // made by a class statement
  bool own = false;
  bool unsized = false;  // an instance can have native memory of unknown size
  bool is_torch_module = false;
  bool is_exception = false;
  uint64_t size = 0;
  uint64_t native_size = 0;
  uint64_t flags = 0;
  uint64_t dict_offset = 0;  // 0 unless the dict is at a fixed place
  std::vector<Slot> slots;   // from __slots__
};

// Empty unless the type is a class.
const std::string& module_of(Address type, Reader& reader);

// Kept from one census to the next. A Type stays at its address until `clear`.
class Types {
 public:
  // Null unless a type is at `address`.
  const Type* at(Address address, Reader& reader, const Modules& modules, int depth = 0);

  [[nodiscard]] size_t size() const { return known_.size(); }
  void clear() { known_.clear(); }

 private:
  std::unordered_map<Address, Type> known_;
};

}  // namespace oomcast::heap
