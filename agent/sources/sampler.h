// Combines the probes, procfs and cgroupfs into snapshots.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/base/log.h"
#include "agent/sources/cgroupfs/kill_counters.h"
#include "agent/sources/domain_checks.h"
#include "agent/sources/ebpf/hooks.h"
#include "agent/sources/killers/numa.h"
#include "agent/sources/killers/slurm_limits.h"
#include "agent/sources/killers/strikes.h"
#include "agent/sources/killers/thresholds.h"
#include "agent/sources/new_processes.h"
#include "agent/sources/procfs/buffers.h"
#include "agent/sources/procfs/lazy_pages.h"
#include "agent/sources/procfs/old_forks.h"
#include "agent/sources/procfs/open_files.h"
#include "agent/sources/procfs/shmem_watch.h"
#include "agent/sources/watch_list.h"

namespace oomcast {

enum class SourceChoice : uint8_t { best, ebpf, procfs };

struct SamplerOptions {
  WatchOptions watch;
  std::string cgroup_root;  // look for the memory hierarchy here only; empty for anywhere
  std::vector<std::string> disabled_hooks;
  SourceChoice source = SourceChoice::best;
  size_t fault_budget = 0;  // 0: only the time that the hooks cost limits them
  std::string home;         // a cgroup that is read even while it holds no watched process
  bool all_jobs = false;    // Slurm jobs and limited pods are watched whatever runs in them
};

class Sampler {
 public:
  static Result<std::unique_ptr<Sampler>> open(SamplerOptions options);
  // If `probes` is an error, the source is procfs.
  Sampler(Result<std::unique_ptr<Source>> probes, std::optional<MemoryMount> mount,
          SamplerOptions options);

  Result<Snapshot> sample();

  // Far cheaper than a sample. Empty if more than the domains' use may have changed since the last.
  std::optional<std::vector<UseChange>> check();

  WatchOptions& watch() { return watch_list_.options(); }
  Source& source() { return *source_; }
  [[nodiscard]] const std::optional<MemoryMount>& mount() const { return mount_; }

  // Why the source is procfs, if it is.
  [[nodiscard]] const std::optional<Error>& no_probes() const { return no_probes_; }

  // Whether a kill has been detected that a later sample will report.
  [[nodiscard]] bool has_pending_kill() const {
    return !deferred_.kills.empty() || (kill_counters_ && kill_counters_->has_pending());
  }

 private:
  void collect_late_kills(std::vector<KillEvent>& kills);
  void add_cgroups(const std::set<std::string>& cgroups, const KernelReading& reading,
                   const DomainSample& host, Snapshot& snapshot);
  void add_shm(Snapshot& snapshot);
  void add_neighbours(const std::vector<const ProcessSample*>& unwatched, Snapshot& snapshot);
  const std::optional<CgroupLimit>& limit_of(const std::string& cgroup);
  void place_mount(const KernelReading& reading);

  Procfs procfs_;
  std::unique_ptr<Source> source_;
  std::optional<Error> no_probes_;
  std::string home_;
  std::optional<MemoryMount> mount_;
  std::optional<KillCounters> kill_counters_;  // used only without the probes
  WatchList watch_list_;
  OldForks old_forks_;
  LazyPages lazy_pages_;
  BufferWatch buffers_;
  ShmemWatch shmem_;
  OpenFiles open_files_;
  KillerThresholds thresholds_;
  SlurmLimits slurm_;
  NumaBindings numa_;
  Strikes strikes_;
  DomainChecks checks_;
  NewProcesses new_processes_;
  bool mount_placed_ = false;
  std::map<std::string, std::optional<CgroupLimit>> limits_;  // the nearest, by cgroup
  std::map<std::string, bool> holds_job_;                     // by cgroup
  std::map<uint64_t, int64_t> unitemised_;  // at the last sample, by the cgroup's id
  int64_t limits_read_ns_ = 0;
  KernelReading deferred_;  // read by collect_late_kills, for the next sample
  log::Recurring cgroup_problems_;
};

}  // namespace oomcast
