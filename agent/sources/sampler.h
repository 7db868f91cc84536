// Puts the probes, procfs and cgroupfs together into snapshots.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/base/log.h"
#include "agent/sources/cgroupfs/mount.h"
#include "agent/sources/kernel/probes.h"
#include "agent/sources/watch_list.h"

namespace oomcast {

struct SamplerOptions {
  WatchOptions watch;
  std::string cgroup_root;  // look for the memory hierarchy here only; empty for anywhere
  std::vector<std::string> disabled_hooks;
};

class Sampler {
 public:
  static Result<std::unique_ptr<Sampler>> open(SamplerOptions options);
  Sampler(std::unique_ptr<Probes> probes, std::optional<MemoryMount> mount, WatchOptions watch)
      : probes_(std::move(probes)),
        mount_(std::move(mount)),
        watch_list_(procfs_, std::move(watch)) {}

  Result<Snapshot> sample();

  Probes& probes() { return *probes_; }

 private:
  void add_cgroups(const KernelReading& reading, const DomainSample& host, Snapshot& snapshot);
  void add_shm(Snapshot& snapshot) const;
  void add_neighbours(const KernelReading& reading, Snapshot& snapshot) const;

  Procfs procfs_;
  std::unique_ptr<Probes> probes_;
  std::optional<MemoryMount> mount_;
  WatchList watch_list_;
  log::Recurring cgroup_problems_;
};

}  // namespace oomcast
