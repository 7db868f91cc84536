// Reads how far the use of each domain has moved since the last sample, without reading a process.
//
// A cgroup's total charge would be cheaper to read, but stands still while a leak displaces page
// cache. So each domain is read as a sample reads it.
#pragma once

#include <optional>
#include <vector>

#include "agent/sources/cgroupfs/cgroupfs.h"
#include "agent/sources/procfs/procfs.h"

namespace oomcast {

// Bytes, since the last sample.
struct UseChange {
  DomainKind kind = DomainKind::cgroup;
  uint64_t id = 0;
  int64_t used = 0;
  int64_t peak = 0;  // the rise of a cgroup's high-water mark, beyond that of its page cache
};

class DomainChecks {
 public:
  // Takes a domain as the sample read it, before any correction. `pid` has that /dev/shm.
  void add(const DomainSample& domain, int32_t pid = 0) { domains_.push_back({domain, pid}); }
  void clear() { domains_.clear(); }

  // Empty if a domain has gone, or has another limit.
  std::optional<std::vector<UseChange>> read(const std::optional<MemoryMount>& mount);

 private:
  struct Sampled {
    DomainSample domain;
    int32_t pid = 0;
    std::optional<KeptFiles> files;  // of a cgroup
  };

  std::optional<DomainSample> read_again(Sampled& sampled, const std::optional<MemoryMount>& mount);

  KeptFiles proc_{"/proc/"};
  std::vector<Sampled> domains_;
};

}  // namespace oomcast
