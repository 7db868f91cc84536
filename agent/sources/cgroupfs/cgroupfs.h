// Reads one cgroup level as a domain, on v1 or v2.
#pragma once

#include <optional>
#include <string>

#include "agent/base/error.h"
#include "agent/sources/cgroupfs/mount.h"
#include "agent/sources/procfs/kept_files.h"
#include "agent/sources/procfs/page_lists.h"

namespace oomcast {

struct HostSwap {
  int64_t free = 0;
  bool usable = true;  // false at vm.swappiness 0, where cgroup reclaim never swaps
};

// Empty for a level with no limit of its own, or one that has been removed. The levels above the
// root of a cgroup namespace may be out of sight. That root then gets their limit where v1 gives
// it, and else `limit_above`.
//
// v1 does not separate reclaimable kernel memory (dentries, inodes) from the rest, so there
// `kernel` is an upper bound that the caller must narrow.
Result<std::optional<DomainReading>> read_cgroup(const MemoryMount& mount,
                                                 const std::string& cgroup, const HostSwap& host,
                                                 int64_t limit_above = 0);

// Of those figures, only the use and the cgroup's own limit. `files` are those of its folder.
std::optional<DomainSample> read_cgroup_use(const MemoryMount& mount, KeptFiles& files);

// "/a/b" gives "/a", and "/a" gives "".
inline std::string parent_cgroup(const std::string& cgroup) {
  const size_t slash = cgroup.rfind('/');
  return slash == std::string::npos ? "" : cgroup.substr(0, slash);
}

// The first limit on the way from `cgroup` to the root. Empty if none can be read.
std::optional<CgroupLimit> nearest_limit(const MemoryMount& mount, std::string cgroup);

}  // namespace oomcast
