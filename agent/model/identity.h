// Who a process is: its workload, role, rank and slot.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "agent/model/snapshot.h"

namespace oomcast {

enum class Role : uint8_t { launcher, trainer, worker, helper, other, last = other };
constexpr std::string_view name_of(Role role) {
  return nth(role, "launcher", "trainer", "worker", "helper", "other");
}

// No two live workloads are equal. The name is printable, and empty for an unwatched process.
struct Workload {
  std::string name;
  std::string hpc_job;
  std::string hpc_step;
  Container in;

  auto operator<=>(const Workload&) const = default;  // NOLINT(modernize-use-nullptr)
};

// What all workloads of one job have in common. A job is a Slurm job with all its steps, a pod's
// container, or else one workload.
inline Workload job_of(const Workload& workload) {
  if (!workload.hpc_job.empty()) return {.hpc_job = workload.hpc_job};
  return workload.in.pod.empty() ? workload : Workload{.in = workload.in};
}

// No two live processes have equal identities.
struct Identity {
  Workload workload;
  Role role = Role::other;
  std::optional<int32_t> rank;
  int32_t slot = 0;  // among those with the same workload, role and rank

  auto operator<=>(const Identity&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Such processes run the same code.
inline bool is_alike(const Identity& a, const Identity& b) {
  return a.role == b.role && a.workload == b.workload;
}

struct Trend {
  double bytes_per_second = 0;
  double monotonicity = 0;  // 1: only ever rose, 0: no direction, -1: only ever fell
};

struct ProcessState {
  ProcessSample sample;
  Identity identity;
  std::optional<Trend> rss_trend;
};

struct ProcessRef {
  int32_t pid = 0;
  std::string comm;
  Identity identity;
  std::optional<uint32_t> uid;
};

inline ProcessRef ref_of(const ProcessState& process) {
  return {process.sample.key.pid, process.sample.facts.comm, process.identity, process.sample.uid};
}

}  // namespace oomcast
