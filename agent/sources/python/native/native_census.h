// Follows what is in the pages that one process gains: how much of them is free, and whose the rest
// is.
//
// pagemap shows the gained pages, and glibc's lists the free chunks, which show no owner. A sample
// of the rest is put down to the classes and libraries that it points to. Plain pages go to the
// small objects that point to them, and then to Rust's containers. A mapping outside malloc belongs
// to the pool whose variables point into it. What is left while PyTorch's profiler records is put
// down to that, and is never called sure.
#pragma once

#include <optional>

#include "agent/model/census.h"
#include "agent/sources/python/native/resident_pages.h"
#include "agent/sources/python/native/thread_variables.h"

namespace oomcast::heap {

class NativeCensus {
 public:
  // Takes a sample if one is due: each covers as much time as all earlier ones, up to ten minutes,
  // or an eighth of the process's memory. `process_bytes` is the process's anonymous and shared
  // memory.
  void update(Memory& memory, int64_t time_ns, int64_t process_bytes,
              const std::vector<LibraryValue>& objects);

  // What the process has gained since the last sample will be in no sample.
  void leave_out_gain() { last_.reset(); }

  // The last three at most, oldest first.
  [[nodiscard]] const std::vector<NativeSample>& samples() const { return samples_; }

 private:
  struct Reading {
    ResidentPages pages;
    int64_t time_ns = 0;
    int64_t process_bytes = 0;
  };

  std::optional<Reading> last_;
  int64_t began_ns_ = 0;
  std::vector<NativeSample> samples_;
};

}  // namespace oomcast::heap
