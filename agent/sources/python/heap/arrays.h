// The sizes of strings, buffers, and the arrays of NumPy, PyTorch, JAX and TensorFlow. Their
// contents are never read.
#pragma once

#include "agent/sources/python/heap/types.h"
#include "agent/sources/python/native/cpp_classes.h"

namespace oomcast::heap {

struct ArrayData {
  uint64_t bytes = 0;        // of host memory
  Address data = 0;          // where they are, if that is apart from the object
  Address storage = 0;       // what owns them, if views can share it
  uint64_t references = 1;   // to that owner
  Address base = 0;          // an object of another type that owns them
  uint64_t graph_depth = 0;  // of a tensor with a grad_fn
  uint64_t elements = 0;     // of a view, if known
  bool unsized = false;

  // Whether it keeps far more than its own elements take.
  [[nodiscard]] bool is_small_slice() const {
    constexpr uint64_t kLargestElement = 16;
    return elements > 0 && bytes / std::max<uint64_t>(references, 1) / kLargestElement > elements;
  }
};

class Arrays {
 public:
  explicit Arrays(Reader& reader) : reader_(reader), memory_(reader.memory) {}

  ArrayData read(Address object, Form form);

 private:
  ArrayData read_ndarray(Address array);
  ArrayData read_tensor(Address tensor);
  ArrayData read_jax_array(Address array);
  ArrayData read_eager_tensor(Address tensor);
  Address follow_route(Address object, std::span<const std::string_view> route);
  uint64_t graph_depth(Address autograd_meta);
  uint64_t elements_in(const Slots& lengths);
  uint64_t elements_of_tensor(Address impl);

  Reader& reader_;
  Memory& memory_;
  CppClasses classes_{memory_};
  int64_t wasted_reads_ = 0;  // on routes that led nowhere, as they do for arrays on a GPU
};

}  // namespace oomcast::heap
