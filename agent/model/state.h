// What the analysis concludes from the snapshots so far. Exporters read this and nothing else.
// The structs with OOMCAST_FIELDS are stored: the rules in snapshot.h apply to them.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/snapshot.h"

namespace oomcast {

enum class Role : uint8_t { launcher, trainer, worker, helper, other, last = other };

enum class Shape : uint8_t {
  unknown,
  flat,
  startup,
  linear,
  saturating,
  staircase,
  sawtooth,
  spikes,
  last = spikes
};

enum class Cause : uint8_t {
  none,
  cow,
  worker_growth,
  main_growth,
  shared_memory,
  process_count,
  kernel_memory,
  page_cache,
  neighbour,
  unknown,
  last = unknown
};

template <typename... Names>
constexpr std::string_view nth(auto value, Names... names) {
  static_assert(sizeof...(names) == static_cast<size_t>(decltype(value)::last) + 1);
  return std::array<std::string_view, sizeof...(names)>{names...}.at(static_cast<size_t>(value));
}
constexpr std::string_view name_of(DomainKind kind) {
  return nth(kind, "cgroup", "host", "shm");
}
constexpr std::string_view name_of(Role role) {
  return nth(role, "launcher", "trainer", "worker", "helper", "other");
}
constexpr std::string_view name_of(Origin origin) {
  return nth(origin, "own", "library", "native", "unread");
}
constexpr std::string_view name_of(Shape shape) {
  return nth(shape, "unknown", "flat", "startup", "linear", "saturating", "staircase", "sawtooth",
             "spikes");
}
constexpr std::string_view name_of(Cause cause) {
  return nth(cause, "none", "cow", "worker_growth", "main_growth", "shared_memory", "process_count",
             "kernel_memory", "page_cache", "neighbour", "unknown");
}

// No two live workloads are equal. The name is printable, and empty for an unwatched process.
struct Workload {
  std::string name;
  std::string hpc_job;
  std::string hpc_step;
  Container in;

  auto operator<=>(const Workload&) const = default;  // NOLINT(modernize-use-nullptr)
  OOMCAST_FIELDS(name, hpc_job, hpc_step, in)
};

// No two live processes have equal identities.
struct Identity {
  Workload workload;
  Role role = Role::other;
  std::optional<int32_t> rank;
  int32_t slot = 0;  // among those with the same workload, role and rank

  auto operator<=>(const Identity&) const = default;  // NOLINT(modernize-use-nullptr)
  OOMCAST_FIELDS(workload, role, rank, slot)
};

struct Trend {
  double bytes_per_second = 0;
  double monotonicity = 0;  // 1: only ever rose, 0: no direction, -1: only ever fell

  OOMCAST_FIELDS(bytes_per_second, monotonicity)
};

struct ProcessState {
  ProcessSample sample;
  Identity identity;
  std::optional<Trend> rss_trend;

  OOMCAST_FIELDS(sample, identity, rss_trend)
};

struct ProcessRef {
  int32_t pid = 0;
  std::string comm;
  Identity identity;

  OOMCAST_FIELDS(pid, comm, identity)
};

struct Countdown {
  double seconds = 0;
  double earliest = 0;
  double latest = 0;

  OOMCAST_FIELDS(seconds, earliest, latest)
};

struct Forecast {
  std::optional<Countdown> kill;
  Shape shape = Shape::unknown;
  double bytes_per_second = 0;
  std::optional<double> plateau;  // where use levels off, or a cycle's steady peak
  std::optional<double> period;   // of steps, teeth or spikes, in seconds
  std::optional<double> swing;    // their size
  std::optional<ProcessRef> victim;

  OOMCAST_FIELDS(kill, shape, bytes_per_second, plateau, period, swing, victim)
};

// A domain's used memory, or its growth, by who holds it. The parts add up to the whole.
struct Parts {
  double cow = 0;      // pages that watched processes copied
  double workers = 0;  // new anonymous memory of workers and other children
  double main = 0;     // the same of trainers and launchers
  double shmem = 0;
  double kernel = 0;
  double neighbours = 0;
  double other = 0;

  OOMCAST_FIELDS(cow, workers, main, shmem, kernel, neighbours, other)
};

inline constexpr std::array<std::pair<std::string_view, double Parts::*>, 7> kPartNames{
    {{"cow", &Parts::cow},
     {"workers", &Parts::workers},
     {"main", &Parts::main},
     {"shmem", &Parts::shmem},
     {"kernel", &Parts::kernel},
     {"neighbours", &Parts::neighbours},
     {"other", &Parts::other}}};

struct ProcessGrowth {
  ProcessRef process;
  double bytes = 0;

  OOMCAST_FIELDS(process, bytes)
};

struct Diagnosis {
  Cause cause = Cause::none;
  std::string evidence;
  std::string remedy;
  std::optional<ProcessRef> culprit;
  double window_seconds = 0;  // over which the two below were measured
  Parts growth;
  std::vector<ProcessGrowth> top_growers;
  std::optional<int32_t> workers_that_fit;  // for each rank
  std::optional<double> limit_needed;
  std::optional<Blame> blame;  // where stacks were captured

  OOMCAST_FIELDS(cause, evidence, remedy, culprit, window_seconds, growth, top_growers,
                 workers_that_fit, limit_needed, blame)
};

struct DomainState {
  DomainSample sample;
  std::vector<Workload> workloads;
  Forecast forecast;
  Diagnosis diagnosis;
  bool thrashing = false;
  bool first = false;  // no domain that shares a workload with it runs out sooner

  OOMCAST_FIELDS(sample, workloads, forecast, diagnosis, thrashing, first)
};

// What outlives a workload's processes.
struct WorkloadState {
  int64_t seen_ns = 0;
  int64_t oom_kills = 0;
  std::optional<int64_t> last_kill_unix_ns;
  std::map<Role, int64_t> max_rss;        // the highest of any process, ended ones included
  std::optional<ProcessRef> last_victim;  // of a group kill, the kernel's choice
  Cause last_cause = Cause::unknown;
  DomainKind last_kind = DomainKind::host;

  OOMCAST_FIELDS(seen_ns, oom_kills, last_kill_unix_ns, max_rss, last_victim, last_cause, last_kind)
};

// A moment before a kill, with what was forecast then.
struct Moment {
  double seconds_before = 0;
  double used = 0;
  double peak = 0;
  double capacity = 0;
  Parts parts;
  std::optional<Countdown> forecast;
};

// How a kill is known.
enum class Witness : uint8_t {
  probe,
  counter,  // the kill is a fact, the victim an inference
  silence,  // the recording stops where one was due
  last = silence
};
constexpr std::string_view name_of(Witness witness) {
  return nth(witness, "probe", "counter", "silence");
}

struct KillReport {
  std::string id;  // sorts by time
  int64_t unix_ns = 0;
  DomainKind kind = DomainKind::host;
  std::string cgroup;
  int64_t limit = 0;
  bool group = false;
  int32_t trigger_pid = 0;  // 0 if unknown
  Witness witness = Witness::probe;
  std::vector<ProcessState> victims;      // the kernel's choice comes first
  std::optional<DomainState> domain;      // at the last sample before; empty if it was not watched
  std::optional<double> warning_seconds;  // for how long a kill had been forecast without a break
  std::vector<Moment> history;
  std::vector<ProcessState> processes;  // the largest in the domain at that sample
  std::optional<Blame> blame;
};

struct NodeState {
  int64_t time_ns = 0;
  int64_t unix_ns = 0;
  SourceHealth health;
  std::vector<ProcessState> processes;
  std::vector<ProcessState> ended;  // recently, oldest first
  std::vector<DomainState> domains;
  std::map<Workload, WorkloadState> workloads;
  std::vector<KillReport> new_reports;  // a group kill's report comes again if it gains victims
  std::optional<Blame> new_blame;       // the snapshot's, with start-up set apart
};

// A Kubernetes Event for the pod that `cgroup` belongs to.
struct PodEvent {
  std::string cgroup;
  std::string reason;
  std::string message;
  bool warning = true;
  int64_t unix_ns = 0;
};

struct ClusterStats {
  bool connected = false;
  int64_t events_sent = 0;
  int64_t events_failed = 0;
  int64_t events_suppressed = 0;
};

// The agent's own figures, which are no part of the analysis.
struct AgentStats {
  std::string version;
  int64_t samples = 0;
  int64_t failed_samples = 0;
  int64_t failed_writes = 0;
  double sample_seconds = 0;
  double cpu_seconds = 0;
  int64_t resident_bytes = 0;
  int64_t map_bytes = 0;
  bool cow_sampled = false;
  std::optional<ClusterStats> cluster;
};

inline ProcessRef ref_of(const ProcessState& process) {
  return {process.sample.key.pid, process.sample.facts.comm, process.identity};
}

// "rank 0 worker 2 (pid 4312)". May hold foreign text.
inline std::string describe(const ProcessRef& process) {
  const Identity& who = process.identity;
  std::string text = who.rank ? "rank " + std::to_string(*who.rank) + " " : "";
  text += who.role == Role::other ? process.comm : std::string(name_of(who.role));
  if (who.role == Role::worker) text += " " + std::to_string(who.slot);
  return text + " (pid " + std::to_string(process.pid) + ")";
}

}  // namespace oomcast
