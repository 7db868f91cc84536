// Takes censuses of live processes through /proc/PID/mem. process_vm_readv is not used, because it
// makes the target copy every page that it shares with a fork.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "agent/base/file.h"
#include "agent/model/census.h"
#include "agent/sources/python/heap/memory.h"

namespace oomcast {

// Opens /proc/PID/mem. The result is invalid on failure, with errno set.
using MemoryOpener = std::function<Fd(int32_t pid)>;
Fd open_process_memory(int32_t pid);

// Why the kernel has refused that, and what would allow it.
std::string memory_refusal();

// With the process's present mappings. `memory` must outlive the result.
heap::MemoryAccess access_to(int32_t pid, const Fd& memory);

// What a census can take of the reader's memory.
inline constexpr int64_t kMostCensusBytes = int64_t{52} << 20;
inline constexpr int64_t kLeastCensusBytes = int64_t{8} << 20;

// For one process.
class CensusTaker {
 public:
  CensusTaker(int32_t pid, MemoryOpener open_memory);
  CensusTaker(const CensusTaker&) = delete;
  CensusTaker& operator=(const CensusTaker&) = delete;
  ~CensusTaker();

  // Empty for a process that has exited or runs no Python. With fewer `allowed_bytes` than the
  // most, fewer objects are followed.
  std::optional<Census> take(int64_t time_ns, int64_t process_bytes, int64_t allowed_bytes,
                             bool may_search);

  // Whether the next census that may search all libraries will, which takes ten times as long.
  [[nodiscard]] bool will_search() const;

 private:
  struct State;

  int32_t pid_;
  MemoryOpener open_memory_;
  std::unique_ptr<State> state_;
};

}  // namespace oomcast
