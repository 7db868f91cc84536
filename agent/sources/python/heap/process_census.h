// Takes one process's censuses. Each reads the user's own code, which is cheap. Where that does not
// explain the growth, one census searches all libraries, and the later ones read what it found.
#pragma once

#include "agent/sources/python/heap/handles.h"
#include "agent/sources/python/heap/history.h"
#include "agent/sources/python/heap/libraries.h"
#include "agent/sources/python/native/native_census.h"

namespace oomcast::heap {

// The most objects that a census follows, and what each can cost the reader in memory.
inline constexpr size_t kMostNodes = 200'000;
inline constexpr size_t kBytesPerNode = 240;

class ProcessCensus {
 public:
  explicit ProcessCensus(const bl_target& interpreter) : target_(interpreter) {}

  // Whether the next census that may search all libraries will do so.
  [[nodiscard]] bool will_search() const { return search_due_; }

  // Empty if the interpreter has no modules: it is starting, has exited, or has been replaced.
  // `process_bytes` is the process's anonymous and shared memory. The caller sets the PID.
  std::optional<Census> take(MemoryAccess access, int64_t time_ns, int64_t process_bytes,
                             size_t most_nodes, bool may_search);

 private:
  void plan_search(const Census& census, int64_t process_bytes);

  bl_target target_;
  Modules modules_;
  Types types_;
  CountHistory history_;
  Libraries libraries_;
  Handles handles_;
  NativeCensus native_;
  size_t module_count_ = 0;
  int32_t fewest_young_ = INT32_MAX;
  bool is_unexplained_ = true;          // most of the growth, by the objects that were last listed
  std::optional<int64_t> first_bytes_;  // the least that the process has had at a census
  int64_t grown_at_search_ = 0;
  bool search_due_ = false;
  bool reads_unreached_ = false;
  int64_t searched_ns_ = 0;
  int since_search_ = 0;  // censuses
};

}  // namespace oomcast::heap
