// Two kinds of reclaimable memory that no counter gives, and that show as a difference between the
// kernel's counts of pages and the lengths of its LRU lists.
#pragma once

#include <algorithm>
#include <cstdint>

#include "agent/model/snapshot.h"

namespace oomcast {

// Of a cgroup or of the host.
struct PageLists {
  int64_t anon = 0;   // mapped anonymous pages
  int64_t files = 0;  // page cache, without shared memory
  int64_t shmem = 0;
  int64_t swap_cached = 0;
  int64_t on_anon_lists = 0;
  int64_t on_file_lists = 0;
  int64_t unevictable = 0;

  [[nodiscard]] int64_t counted() const { return anon + files + shmem + swap_cached; }
  [[nodiscard]] int64_t listed() const { return on_anon_lists + on_file_lists + unevictable; }

  // MADV_FREE moves an anonymous page to the file lists. It stays there if it is written again.
  [[nodiscard]] int64_t once_freed() const {
    return std::max<int64_t>(std::min(on_file_lists - files, anon), 0);
  }

  // A huge page stays whole when part of it is unmapped, until reclaim splits it. And a munmap
  // that is under way frees its pages in batches, tens of MiB after it has unmapped them.
  [[nodiscard]] int64_t unmapped() const { return std::max<int64_t>(listed() - counted(), 0); }
};

// A cgroup or the host as it was read. The pages that were once freed are in both `anon` and
// `page_cache`, until LazyPages has found out which of them are still free.
struct DomainReading : DomainSample {
  PageLists lists;
};

}  // namespace oomcast
