#include "agent/sources/sampler.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "agent/base/file.h"
#include "agent/base/system.h"
#include "agent/sources/cgroupfs/cgroupfs.h"
#include "agent/sources/cgroupfs/own_cgroup.h"
#include "agent/sources/ebpf/privileges.h"
#include "agent/sources/ebpf/probes.h"
#include "agent/sources/procfs/polled_table.h"

namespace oomcast {
namespace {

constexpr size_t kNeighboursPerDomain = 4;
constexpr int64_t kSmallestLimitedNeighbour = int64_t{16} << 20;
constexpr int64_t kRereadLimitsNs = 10'000'000'000;

// An upper bound on the unreclaimable kernel memory of a cgroup: page tables, a stack for each
// thread, and the records of each process's mappings and files.
int64_t kernel_memory_bound(const KernelReading& reading, const DomainSample& domain) {
  constexpr int64_t kPerThread = int64_t{32} << 10;
  constexpr int64_t kPerProcess = int64_t{1} << 20;
  int64_t bytes = 0;
  for (const TaskReading& task : reading.table) {
    if (contains(domain, task.sample)) {
      bytes += task.sample.memory.page_tables + task.sample.threads * kPerThread + kPerProcess;
    }
  }
  return bytes;
}

const ProcessSample* find_process(const Snapshot& snapshot, const ProcessKey& key) {
  const auto& all = snapshot.processes;
  for (auto next =
           std::ranges::lower_bound(all, key.start_ns, {}, [](auto& p) { return p.key.start_ns; });
       next != all.end() && next->key.start_ns == key.start_ns; ++next) {
    if (next->key == key) return &*next;
  }
  return nullptr;
}

Result<std::unique_ptr<Probes>> open_probes(const SamplerOptions& options, bool memory_on_v2) {
  if (options.source == SourceChoice::procfs) return fail("--source is procfs");
  return check_privileges().and_then(check_pid_namespace).and_then([&] {
    return Probes::open({.memory_on_v2 = memory_on_v2,
                         .fault_budget = options.fault_budget,
                         .disabled = options.disabled_hooks});
  });
}

}  // namespace

Result<std::unique_ptr<Sampler>> Sampler::open(SamplerOptions options) {
  if (const auto own = Procfs().check_own_namespace(); !own) return tl::unexpected(own.error());
  const auto mountinfo = read_file("/proc/self/mountinfo");
  if (!mountinfo) return fail(mountinfo.error().cause, "mount procfs at /proc");
  const bool anywhere = options.cgroup_root.empty();
  auto mount = find_memory_mount(*mountinfo, anywhere ? "/" : options.cgroup_root);
  if (!mount && !anywhere) {
    return fail(fmt::format("--cgroup-root: no memory cgroup hierarchy is mounted under {}",
                            options.cgroup_root),
                "give the folder where the host's /sys/fs/cgroup is mounted");
  }
  if (!mount) {
    log::warning(
        "no memory cgroup hierarchy is mounted, so cgroup limits go unseen; mount the "
        "host's /sys/fs/cgroup");
  }
  auto probes = open_probes(options, !mount || mount->v2);
  if (!probes && options.source == SourceChoice::ebpf) return tl::unexpected(probes.error());
  return std::make_unique<Sampler>(std::move(probes), std::move(mount), std::move(options));
}

Sampler::Sampler(Result<std::unique_ptr<Source>> probes, std::optional<MemoryMount> mount,
                 SamplerOptions options)
    : source_(probes ? std::move(*probes) : std::make_unique<PolledTable>(probes.error().cause)),
      no_probes_(probes ? std::nullopt : std::optional(probes.error())),
      home_(std::move(options.home)),
      mount_(std::move(mount)),
      watch_list_(procfs_, std::move(options.watch)) {
  if (no_probes_ && mount_) kill_counters_.emplace(*mount_);
  if (!options.all_jobs) return;
  watch().is_job = [this](const std::string& cgroup) {
    const auto [entry, is_new] = holds_job_.try_emplace(cgroup);
    if (!is_new) return entry->second;
    const CgroupIds ids = ids_in_cgroup(cgroup);
    const auto limit = ids.pod_uid.empty() ? std::nullopt : limit_of(cgroup);
    return entry->second =
               ids.in_slurm_job || (limit && !ids_in_cgroup(limit->cgroup).pod_uid.empty());
  };
}

Result<Snapshot> Sampler::sample() {
  auto reading = source_->read();
  if (!reading) return tl::unexpected(reading.error());
  const auto exited = kill_counters_ ? reading->events : std::vector<TaskReading>();
  const KernelReading deferred = std::exchange(deferred_, {});
  reading->events.insert(reading->events.begin(), deferred.events.begin(), deferred.events.end());
  reading->kills.insert(reading->kills.begin(), deferred.kills.begin(), deferred.kills.end());
  Snapshot snapshot;
  snapshot.time_ns = monotonic_ns();
  snapshot.unix_ns = clock_ns(CLOCK_REALTIME);
  snapshot.health = source_->health();
  if (snapshot.time_ns - limits_read_ns_ > kRereadLimitsNs) {
    limits_.clear();
    holds_job_.clear();
    limits_read_ns_ = snapshot.time_ns;
  }
  place_mount(*reading);
  watch_list_.update(*reading, snapshot);
  source_->watch(watch_list_.live_pids());
  new_processes_.note(*reading, watch_list_, snapshot.time_ns);
  std::set<std::string> cgroups;
  if (!home_.empty()) cgroups.insert(home_);
  for (const ProcessSample& process : snapshot.processes) {
    if (!process.end_ns) cgroups.insert(process.cgroup);
  }

  const auto host = procfs_.read_host();
  if (!host) return tl::unexpected(host.error());
  checks_.clear();
  checks_.add(*host);
  if (mount_) add_cgroups(cgroups, *reading, *host, snapshot);
  lazy_pages_.note(*host);
  snapshot.domains.push_back(*host);
  std::vector<const ProcessSample*> unwatched;
  for (const TaskReading& task : reading->table) {
    if (!watch_list_.is_watched(task.sample.key)) unwatched.push_back(&task.sample);
  }
  thresholds_.apply(*reading, snapshot);
  numa_.leave_out_device_memory(snapshot.domains.back());
  leave_out_unmapped(host->lists, snapshot.domains.back());
  if (kill_counters_)
    reading->kills = kill_counters_->update(cgroups, exited, snapshot, procfs_.oom_kills());
  if (source_->drain() || has_pending_kill()) collect_late_kills(reading->kills);
  watch_list_.add_kills(std::move(reading->kills), snapshot);
  numa_.add_to(snapshot, *host);
  slurm_.add_to(snapshot, unwatched);
  snapshot.kills = strikes_.judge(std::move(snapshot.kills), snapshot, !no_probes_);
  add_neighbours(unwatched, snapshot);
  if (!watch().running.empty()) old_forks_.update(snapshot.processes);
  lazy_pages_.update(snapshot);
  add_shm(snapshot);
  buffers_.update(snapshot);
  shmem_.update(snapshot);
  open_files_.update(snapshot.processes);
  return snapshot;
}

std::optional<std::vector<UseChange>> Sampler::check() {
  if (!deferred_.events.empty() || has_pending_kill() || source_->drain()) return std::nullopt;
  const auto* events = source_->waiting_events();
  if (events == nullptr || new_processes_.need_sample(*events, watch_list_, monotonic_ns()))
    return std::nullopt;
  return checks_.read(mount_);
}

// A kill during the sample may already have lowered its domain's usage, which ends the forecast.
// Such a kill must go into this snapshot, or it would be reported as one that was not forecast.
void Sampler::collect_late_kills(std::vector<KillEvent>& kills) {
  auto reading = source_->read();
  if (!reading) return;
  if (kill_counters_) reading->kills = kill_counters_->match_pending(reading->events);
  for (KillEvent& kill : reading->kills) {
    const bool report_now = kill_counters_ || watch_list_.knows(kill.victim.key);
    (report_now ? kills : deferred_.kills).push_back(std::move(kill));
  }
  deferred_.events = std::move(reading->events);
}

// Adds a domain for every limited cgroup level at or above a watched process.
void Sampler::add_cgroups(const std::set<std::string>& cgroups, const KernelReading& reading,
                          const DomainSample& host, Snapshot& snapshot) {
  Result<> outcome;
  std::set<std::string> levels;
  for (std::string level : cgroups) {
    if (level == "/") continue;
    while (!level.empty() && levels.insert(level).second) level = parent_cgroup(level);
  }
  const auto is_visible = [&](const std::string& level) {
    std::error_code ignored;
    return exists(mount_->folder_of(level).value_or(""), ignored);
  };
  const bool any_visible = levels.empty() || std::ranges::any_of(levels, is_visible);
  // /proc gives paths from the root of our cgroup namespace, which in a container has the limit.
  if (no_probes_ && !cgroups.empty()) levels.insert("/");
  const int64_t slurm_limit = watch().is_one_job() && snapshot.slurm_jobs.size() == 1
                                  ? snapshot.slurm_jobs.begin()->second.memory
                                  : 0;
  HostSwap swap{.free = host.swap_limit - host.swap};
  if (swap.free > 0) swap.usable = procfs_.swappiness() != 0;

  auto unitemised_before = std::exchange(unitemised_, {});
  for (const std::string& level : levels) {
    auto domain = read_cgroup(*mount_, level, swap, slurm_limit);
    if (!domain) outcome = tl::unexpected(domain.error());
    if (!domain || !*domain) continue;
    lazy_pages_.note(**domain);
    checks_.add(**domain);
    DomainSample& added = snapshot.domains.emplace_back(std::move(**domain));
    // memory.stat can lag behind the total, so a difference counts once two samples have shown it.
    if (added.unitemised > 0) unitemised_[added.id] = added.unitemised;
    added.unitemised = std::min(added.unitemised, unitemised_before[added.id]);
    if (!mount_->v2) added.kernel = std::min(added.kernel, kernel_memory_bound(reading, added));
  }
  if (!any_visible) {
    outcome = fail(fmt::format("the cgroups of watched jobs are not under {}, so their limits go "
                               "unseen",
                               mount_->folder.c_str()),
                   "mount the host's /sys/fs/cgroup and name it with --cgroup-root");
  }
  cgroup_problems_.check(outcome);
}

// A forked child in its parent's cgroup is assumed to have its parent's /dev/shm. Any other process
// is read: a container starts in a new cgroup, and a new program may have unshared its mounts.
void Sampler::add_shm(Snapshot& snapshot) {
  const ProcessSample* parent = nullptr;
  std::set<uint64_t> devices;
  for (ProcessSample& process : snapshot.processes) {
    if (parent == nullptr || parent->key != process.parent)
      parent = find_process(snapshot, process.parent);
    if (parent != nullptr && parent->shm_id != 0 && parent->cgroup == process.cgroup &&
        (process.facts.forked || process.end_ns)) {
      process.shm_id = parent->shm_id;
    } else if (const auto shm = process.end_ns ? std::nullopt : procfs_.read_shm(process.key.pid)) {
      process.shm_id = shm->id;
      if (!devices.insert(shm->id).second) continue;
      snapshot.domains.push_back(*shm);
      checks_.add(*shm, process.key.pid);
    }
  }
}

// Adds each domain's largest unwatched processes, and the one that the kernel would kill first.
void Sampler::add_neighbours(const std::vector<const ProcessSample*>& unwatched,
                             Snapshot& snapshot) {
  std::map<ProcessKey, const ProcessSample*> chosen;
  for (DomainSample& domain : snapshot.domains) {
    auto inside = unwatched;
    std::erase_if(inside, [&](const ProcessSample* p) { return !contains(domain, *p); });
    if (domain.kind == DomainKind::cgroup) {
      int64_t anon = 0;
      for (const ProcessSample* p : inside) anon += p->memory.anon + p->memory.swap;
      domain.unwatched = anon;
    }
    if (inside.empty()) continue;
    const auto* worst = std::ranges::max(inside, {}, [&](auto* p) { return badness(*p, domain); });
    chosen.emplace(worst->key, worst);
    const auto count = static_cast<ptrdiff_t>(std::min(inside.size(), kNeighboursPerDomain));
    std::ranges::partial_sort(inside, inside.begin() + count, std::greater(), [](auto* p) {
      return p->memory.anon + p->memory.shmem + p->memory.swap;
    });
    std::for_each_n(inside.begin(), count, [&](auto* p) { chosen.emplace(p->key, p); });
  }
  for (const auto& [key, process] : chosen) {
    // A watched process that has just ended can still be in the table.
    if (find_process(snapshot, key) == nullptr) snapshot.neighbours.push_back(*process);
  }
  for (ProcessSample& neighbour : snapshot.neighbours) {
    if (neighbour.memory.anon >= kSmallestLimitedNeighbour)
      neighbour.limit = limit_of(neighbour.cgroup);
  }
}

const std::optional<CgroupLimit>& Sampler::limit_of(const std::string& cgroup) {
  const auto [entry, is_new] = limits_.try_emplace(cgroup);
  if (is_new && mount_) entry->second = nearest_limit(*mount_, cgroup);
  return entry->second;
}

// The probes give paths from the host's root. A container may have mounted only its own part of the
// tree, which then starts where this process's two paths differ.
void Sampler::place_mount(const KernelReading& reading) {
  if (no_probes_ || !mount_ || mount_->root != "/" || std::exchange(mount_placed_, true)) return;
  const auto self =
      std::ranges::find(reading.table, getpid(), [](auto& t) { return t.sample.key.pid; });
  std::string seen = own_cgroup();
  if (self == reading.table.end() || self->sample.cgroup == seen) return;
  if (seen == "/") seen.clear();
  const std::string& whole = self->sample.cgroup;
  std::error_code ignored;
  if (!whole.ends_with(seen) || exists(mount_->folder_of(whole).value_or(""), ignored)) return;
  mount_->root = whole.substr(0, whole.size() - seen.size());
  if (!home_.empty()) home_ = mount_->root + (home_ == "/" ? "" : home_);
}

}  // namespace oomcast
