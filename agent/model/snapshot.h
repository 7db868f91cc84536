// Every raw reading at one instant. Sizes are bytes; times are CLOCK_MONOTONIC nanoseconds.
// agent/storage/layout.h lists what recordings store of it.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/blame.h"
#include "agent/model/census.h"
#include "agent/model/cgroup_ids.h"
#include "agent/model/domain_kinds.h"
#include "agent/model/rescue.h"

namespace oomcast {

// With its start time, a reused PID is a new process.
struct ProcessKey {
  int32_t pid = 0;
  int64_t start_ns = 0;

  auto operator<=>(const ProcessKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

// What a command line runs. The command line itself is never kept, because it can hold tokens.
enum class Command : uint8_t {
  other,
  python,
  launcher,     // torchrun and its like
  spawned,      // a child of multiprocessing's spawn method
  fork_server,  // the server, or a child forked from it
  helper,       // resource tracker, shared-memory manager, compile pool
  task_runner,  // a worker of Ray or an engine of vLLM, which renames itself
  last = task_runner
};

// What is known about a process apart from its memory.
struct ProcessFacts {
  std::string comm;
  std::string program;  // script or module name, else comm
  Command command = Command::other;
  bool torch = false;            // libtorch is mapped
  bool forked = false;           // no exec since its fork
  bool worker_handlers = false;  // has a DataLoader worker's signal handlers
  bool spawned_rank = false;     // started by torch.multiprocessing.spawn
  std::optional<int32_t> rank;   // from the environment
  std::string hpc_job;
  std::string hpc_step;
  bool other_framework = false;  // JAX, TensorFlow or Ray is mapped
  bool mpi = false;              // its rank comes from an MPI launcher
  bool by_placement = false;     // it is watched only for being in a limited pod or a Slurm job

  [[nodiscard]] bool has_framework() const { return torch || other_framework; }
  bool operator==(const ProcessFacts&) const = default;
};

// From the environment of a job's oldest watched process. A figure that it lacks is 0.
struct SlurmJob {
  int64_t end_unix = 0;  // its time limit, in seconds since 1970
  int64_t memory = 0;    // on this node
  std::string user;
  std::string account;
};

struct ProcessMemory {
  int64_t anon = 0;
  int64_t file = 0;
  int64_t shmem = 0;
  int64_t swap = 0;
  int64_t page_tables = 0;
  int64_t max_rss = 0;

  [[nodiscard]] int64_t rss() const { return anon + file + shmem; }
};

inline constexpr std::array<std::string_view, 4> kMappingCalls{"mmap", "munmap", "mremap", "brk"};

// Indexed as kMappingCalls. For mremap and brk, bytes are growth only.
struct Mappings {
  std::array<int64_t, 4> calls{};
  std::array<int64_t, 4> bytes{};
};

// The large mappings of fixed size that a process is filling, such as a replay buffer, added up.
struct Buffers {
  int64_t size = 0;
  int64_t resident = 0;  // an estimate; swapped pages count
};

struct CgroupLimit {
  std::string cgroup;
  int64_t bytes = 0;
};

struct ProcessSample {
  ProcessKey key;
  ProcessKey parent;  // as first seen: reparenting does not change it
  ProcessFacts facts;
  std::string cgroup;
  ProcessMemory memory;
  int32_t oom_score_adj = 0;
  int64_t minor_faults = 0;
  int64_t major_faults = 0;
  std::optional<int64_t> cow_copied;  // empty where unknown
  std::optional<int64_t> inherited;   // anonymous memory shared with the parent at fork
  std::optional<Mappings> mappings;
  bool counted_from_start = false;  // else cow_copied and mappings are lower bounds
  uint64_t shm_id = 0;              // DomainSample::id of its /dev/shm; 0 if unknown
  std::optional<int64_t> end_ns;    // set in the last snapshot that lists the process
  bool cow_estimated = false;       // there are no probes, or their hooks were detached at times
  std::optional<Buffers> buffers;
  int32_t threads = 0;                // 0 if unknown
  std::optional<int32_t> open_files;  // descriptors
  std::optional<int64_t> pinned;      // its part of ShmemSurvey::pinned
  std::optional<CgroupLimit> limit;   // of a large neighbour: the nearest limit at or above it
  uint64_t numa_nodes = 0;            // a bit for each node that it is bound to; 0 if it is not
  int32_t pod_priority = 0;
  std::optional<int64_t> cow_error;  // how far off `cow_copied` may be, if the probes estimated it
  std::optional<uint32_t> uid;       // the real one
};

// `other` is any other process that sends SIGKILL near a limit. It is never forecast.
enum class Killer : uint8_t { kernel, ray, kubelet, slurm, earlyoom, other, last = other };
constexpr std::string_view name_of(Killer killer) {
  return nth(killer, "kernel", "ray", "kubelet", "slurm", "earlyoom", "other");
}

// What a domain's shared memory consisted of when it was last looked at.
struct ShmemSurvey {
  int64_t total = 0;    // DomainSample::shmem at that time
  int64_t tensors = 0;  // that PyTorch has put there, as it does with batches from workers
  int64_t pinned = 0;   // shared anonymous mappings of processes that may pin memory
  int64_t files = 0;    // that the job has written to a tmpfs, and that nothing maps
  std::string folder;   // holds most of those files
  bool gpu = false;     // a process with such mappings has a GPU's device mapped
};

// Something that can run out.
struct DomainSample {
  DomainKind kind = DomainKind::cgroup;
  std::string cgroup;
  // The cgroup's inode, so that a new one under an old name differs; the mount's device; the job's
  // number; or a bit for each NUMA node.
  uint64_t id = 0;
  int64_t limit = 0;
  int64_t anon = 0;
  int64_t shmem = 0;
  int64_t kernel = 0;      // page tables, stacks, unreclaimable slab
  int64_t locked = 0;      // file pages held by mlock
  int64_t page_cache = 0;  // reclaimable
  int64_t swap = 0;
  int64_t swap_limit = 0;  // the most that `swap` could reach now
  int64_t refaulted = 0;   // cumulative: pages evicted and read again
  int64_t high = 0;        // memory.high, which throttles and never kills; 0 if unset
  bool kill_disabled = false;
  bool advisory = false;  // a figure that the user gave, which nothing enforces
  std::optional<ShmemSurvey> survey;
  std::optional<int64_t> unwatched;  // of a cgroup: anonymous memory of all unwatched processes
  Killer killer = Killer::kernel;    // who acts first
  int64_t killer_margin = 0;         // how much sooner than the kernel it does
  int64_t active_cache = 0;          // the part of `page_cache` that was used lately
  bool sums_rss = false;             // a page counts in every process that maps it
  int64_t dirty = 0;                 // the part of `page_cache` that waits to be written
  int64_t unitemised = 0;            // charged to a cgroup but in none of the above, as hugetlb is
  int64_t highest_charge = 0;     // the kernel's high-water mark of a cgroup, cache included; or 0
  int64_t huge_page_faults = 0;   // of the host, cumulative
  bool kills_idle_first = false;  // `killer` ends its idle workers before those with a task
  int64_t unmapped = 0;  // of a cgroup: the part of `page_cache` that is anonymous, and unmapped

  [[nodiscard]] constexpr const KindOfDomain& is() const { return facts_of(kind); }
  [[nodiscard]] int64_t unreclaimable() const {
    return anon + shmem + kernel + locked + unitemised;
  }
  [[nodiscard]] int64_t used() const { return unreclaimable() + swap; }
  [[nodiscard]] int64_t capacity() const { return limit + swap_limit - killer_margin; }
  [[nodiscard]] int64_t headroom() const { return capacity() > used() ? capacity() - used() : 0; }
};

struct KillEvent {
  int64_t time_ns = 0;
  ProcessSample victim;
  DomainKind domain = DomainKind::host;
  std::string cgroup;  // the level that ran out
  int64_t limit = 0;
  int32_t trigger_pid = 0;  // whose allocation failed
  int32_t trigger_tid = 0;
  bool group = false;            // under memory.oom.group
  bool victim_inferred = false;  // a counter showed the kill, and this process went at that time
  Killer killer = Killer::kernel;
  int32_t signal = 0;  // of any killer but the kernel: what `trigger_pid` sent, if that was seen
  std::string sender;  // and its name
  uint64_t domain_id = 0;  // for the kinds `job` and `numa`
};

struct ProbeStatus {
  std::string name;
  bool attached = false;
  std::string detail;  // the hooks in use, or why there are none
};

struct SourceHealth {
  std::string source;
  std::vector<ProbeStatus> probes;
  int64_t lost_lifecycle_events = 0;  // these three are cumulative
  int64_t lost_kill_events = 0;
  int64_t map_failures = 0;
  int64_t processes_over_cap = 0;
};

// Kubernetes names. Outside a pod there is at most `container`, a short id.
struct Container {
  std::string name_space;
  std::string pod;
  std::string container;

  auto operator<=>(const Container&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Those of a pod's labels that the operator has chosen to export, by their names in Prometheus.
using PodLabels = std::map<std::string, std::string>;

struct Snapshot {
  int64_t time_ns = 0;
  int64_t unix_ns = 0;                    // for display only
  std::vector<ProcessSample> processes;   // the watched ones, oldest first
  std::vector<ProcessSample> neighbours;  // the largest unwatched ones of each domain
  std::vector<DomainSample> domains;
  std::vector<KillEvent> kills;
  SourceHealth health;
  std::map<std::string, Container> containers;  // by cgroup, as far as the API server has told
  // From the watcher of one job: when its next sample is due. 0 in its last one.
  int64_t next_due_ns = 0;
  std::optional<Blame> blame;    // while stacks are captured, and only when there is news
  std::vector<Census> censuses;  // those that have finished since the last snapshot
  std::map<std::string, SlurmJob> slurm_jobs;     // by ProcessFacts::hpc_job
  std::map<std::string, std::string> pod_owners;  // "Job/bert", by "namespace/pod"
  std::map<std::string, PodLabels> pod_labels;    // likewise
  std::map<uint32_t, std::string> user_names;     // of the watched processes, by uid
  std::vector<Rescue> rescues;  // under `oomcast run`: the reports since the last snapshot
  bool attached = false;        // from `oomcast watch`: the job is older than its first sample
  CgroupIdTable cgroup_ids;     // derived from the paths above by the Monitor, and never stored
};

// Whether cgroup `path` is `ancestor` or lies below it. One outside our namespace starts with
// "/..".
inline bool is_within(std::string_view path, std::string_view ancestor) {
  if (ancestor == "/") return !path.starts_with("/..");
  return path.starts_with(ancestor) &&
         (path.size() == ancestor.size() || path[ancestor.size()] == '/');
}

inline bool contains(const DomainSample& domain, const ProcessSample& process) {
  if (domain.kind == DomainKind::shm) return process.shm_id == domain.id;
  if (domain.kind == DomainKind::job) return process.facts.hpc_job == std::to_string(domain.id);
  if (domain.kind == DomainKind::numa)
    return process.numa_nodes != 0 && (process.numa_nodes & ~domain.id) == 0;
  return domain.kind == DomainKind::host || is_within(process.cgroup, domain.cgroup);
}

inline bool is_same_domain(const DomainSample& a, const DomainSample& b) {
  return a.kind == b.kind && a.cgroup == b.cgroup && a.id == b.id;
}

// The kernel's ranking of OOM victims, in bytes. Empty for a process that may not be killed.
inline std::optional<int64_t> badness(const ProcessSample& process, const DomainSample& domain) {
  if (process.oom_score_adj == -1000 || process.key.pid == 1) return std::nullopt;
  return process.memory.rss() + process.memory.swap + process.memory.page_tables +
         process.oom_score_adj * ((domain.limit + domain.swap_limit) / 1000);
}

}  // namespace oomcast
