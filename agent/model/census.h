// Measurements of a process's Python heap and native memory. They hold names, types and sizes, and
// no values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/model/enum_names.h"

namespace oomcast {

// How a group of objects keeps its memory, which decides the remedy.
enum class Keeping : uint8_t {
  container,  // a list, tuple, dict, set or deque, or a linked list
  queue,
  lru_cache,
  cycle,      // itertools.cycle
  array,      // one array, tensor, string or buffer
  graph,      // a tensor's autograd graph; `items` is its depth
  garbage,    // reference cycles that no variable leads to
  native,     // native code keeps it: memory of its own, or objects that no variable leads to
  allocator,  // it is free, and malloc has not given it back
  last = allocator
};
constexpr std::string_view name_of(Keeping keeping) {
  return nth(keeping, "container", "queue", "lru_cache", "cycle", "array", "graph", "garbage",
             "native", "allocator");
}

// Where a name starts.
enum class Scope : uint8_t { global, local, attribute, none, last = none };
constexpr std::string_view name_of(Scope scope) {
  return nth(scope, "global", "local", "attribute", "none");
}

// What the objects under one name are.
struct HeldObjects {
  std::string name;       // "Model.kept", "train.losses", "history[]"; a class for Scope::none
  std::string type;       // "list"
  std::string item_type;  // "Tensor"; empty if it has no items
  Keeping keeping = Keeping::container;
  Scope scope = Scope::global;
  bool own = false;      // the name starts in the user's code, not in a library
  bool graphs = false;   // most items have a tensor with an autograd graph
  bool shared = false;   // most of the bytes are in shared memory
  int64_t capacity = 0;  // the most items, or for an array bytes, that it can hold; 0 if unbounded
  std::vector<std::string> used_in;  // the user's functions whose code has the name
  std::string library;  // the file whose code made the objects of unknown size, or the memory
  bool slices = false;  // most of the bytes are of arrays, of which it has small parts only
  std::string module;   // of the library's class or global variable at which the name starts
};

// The objects under one name at one census. Large containers are sampled, so all but `items` are
// estimates.
struct HeapCount {
  int64_t time_ns = 0;
  int64_t items = 0;
  int64_t bytes = 0;          // of all that it alone keeps, as far as sizes can be read
  int64_t unsized = 0;        // objects among those whose native memory cannot be read
  int64_t process_bytes = 0;  // the process's anonymous and shared memory at that time
};

struct HeapSeries {
  HeldObjects objects;
  std::vector<HeapCount> counts;  // oldest first
};

// A Python object through which the job uses a library, such as a jitted function or a profiler
// that is on.
struct Handle {
  std::string name;  // empty unless it is a variable of the user's
  std::string type;
};

// The memory that points into one library, or that objects of one class are in or point to.
struct NativeOwner {
  std::string file;  // "libarrow.so.2300", "PIL/_imaging.so"
  std::string type;  // "arrow::PoolBuffer"; empty if no class is known
  int64_t bytes = 0;
  bool of_buffers = false;  // the bytes have no pointers, and the objects point to them
};

// What glibc's malloc has free. The kinds of it overlap.
struct FreeMemory {
  int64_t bytes = 0;
  int64_t in_large_chunks = 0;  // from 64 KiB
  int64_t in_whole_pages = 0;
  int64_t in_thread_arenas = 0;
  int32_t arenas = 0;
  bool is_complete = false;  // else more may be free
};

// What is in the pages that a process has gained between two times, from a sample of them.
struct NativeSample {
  int64_t from_ns = 0;
  int64_t time_ns = 0;
  int64_t gained = 0;
  int64_t growth = 0;              // less than that by what was given back meanwhile
  std::optional<FreeMemory> free;  // empty unless the process uses glibc's malloc
  std::vector<NativeOwner> owners;
  int64_t plain = 0;    // in use, and shows no owner
  std::string pool;     // the file of the allocator or pool whose mapping has much of it
  int64_t in_pool = 0;  // and shows no owner
};

inline constexpr std::string_view kMmapThreshold = "MALLOC_MMAP_THRESHOLD_";
inline constexpr std::string_view kArenaMax = "MALLOC_ARENA_MAX";

// The latest census of one process, with the earlier counts of what has grown.
struct Census {
  int32_t pid = 0;
  int64_t time_ns = 0;
  std::string problem;  // why the heap cannot be read; all that follows is then empty
  bool gc_enabled = true;
  // Since when every census has also searched the libraries and the collector's lists; 0 if this
  // one has not. Only such a search can show that no Python object grows.
  int64_t complete_since_ns = 0;
  std::vector<HeapSeries> growing;
  std::vector<HeapSeries> largest;  // containers with the most objects, with one count each
  // The last three at most, oldest first. They are taken while no Python object explains the
  // growth.
  std::vector<NativeSample> native;
  std::vector<Handle> handles;
  std::vector<std::string> malloc_settings;  // those of the two above that are set
};

}  // namespace oomcast
