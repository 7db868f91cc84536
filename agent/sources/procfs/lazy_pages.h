// Counts the pages that were freed with MADV_FREE as cache, since reclaim drops them.
//
// A domain's lists show how many pages were once freed so, but an allocator uses such pages again
// without the kernel's noticing. Only a process's page tables show which are still free. So those
// are read, where the lists call for it, and a page counts as used unless they show it free.
#pragma once

#include <map>
#include <vector>

#include "agent/sources/procfs/page_lists.h"
#include "agent/sources/procfs/procfs.h"
#include "agent/sources/procfs/smaps_budget.h"

namespace oomcast {

class LazyPages {
 public:
  explicit LazyPages(Procfs procfs = Procfs()) : procfs_(std::move(procfs)) {}

  // Call for the host and each cgroup, before each `update`.
  void note(const DomainReading& domain) { once_freed_[domain.id] = domain.lists.once_freed(); }

  // Takes the free pages out of `anon`. A process has them in `file` and a domain in `page_cache`,
  // so RSS and the charge stay what the kernel says.
  void update(Snapshot& snapshot);

 private:
  struct Known {
    int64_t free = 0;
    int64_t shared = 0;  // the part of `free` that a fork has in common with its parent
    int64_t anon = 0;    // at the last sample, with `free`
    int64_t listed = 0;  // its domain's pages that were once freed, at the last sample
    int64_t listed_at_reading = 0;
    double read_at = 0;
  };

  [[nodiscard]] int64_t listed_around(const ProcessSample& process, const Snapshot& snapshot) const;
  std::vector<ProcessSample*> carry_forward(Snapshot& snapshot);
  void read(const ProcessSample& process, double now);
  void move_in(DomainSample& domain, const std::vector<ProcessSample*>& processes,
               const Snapshot& snapshot) const;

  Procfs procfs_;
  SmapsBudget budget_;
  std::map<uint64_t, int64_t> once_freed_;  // by the domain's id, which is 0 for the host
  std::map<ProcessKey, Known> known_;
};

}  // namespace oomcast
