// Finds Ray's monitor, earlyoom and the kubelet among the node's processes, and marks each domain
// in which one of them acts before the kernel.
//
// From 2.56, Ray under resource isolation acts at the memory.high that it gives its workers, and
// counts only their anonymous memory and the object store.
#pragma once

#include <map>

#include "agent/sources/killers/cgroup_files.h"
#include "agent/sources/killers/settings.h"
#include "agent/sources/procfs/procfs.h"
#include "agent/sources/source.h"

namespace oomcast {

// The active page cache that counts against a kubelet's threshold by the time that it is reached.
double cache_at_eviction(const DomainSample& domain, double threshold);

// Marks the host, and the cgroup of all pods, where the kubelet evicts before the kernel kills.
void apply_kubelet(const KubeletSettings& kubelet, std::vector<DomainSample>& domains);

class KillerThresholds {
 public:
  void apply(const KernelReading& reading, Snapshot& snapshot);

 private:
  struct Raylet {
    std::optional<Amount> free;  // what its monitor leaves
    uint64_t container = 0;      // the inode of the cgroup that it takes for its container
    int64_t total = 0;           // that cgroup's limit, or the host's memory, when first seen
    bool kills_idle_first = false;
  };
  struct Program {
    std::optional<Raylet> ray;
    std::optional<EarlyoomSettings> earlyoom;
    std::optional<KubeletSettings> kubelet;
  };

  [[nodiscard]] Program read(const ProcessSample& process) const;
  [[nodiscard]] std::optional<double> isolated_room(std::string_view raylet_cgroup) const;
  void apply_ray(Raylet& raylet, const ProcessSample& process, DomainSample& host,
                 std::vector<DomainSample>& domains) const;

  CgroupFiles cgroups_;
  Procfs procfs_;
  std::map<ProcessKey, Program> programs_;
};

}  // namespace oomcast
