// Keeps what outlives each workload's processes: its owner, its kills and the advice for it.
#pragma once

#include <map>

#include "agent/model/state.h"

namespace oomcast {

class Workloads {
 public:
  Workloads() = default;
  explicit Workloads(std::map<Workload, WorkloadState> saved) : states_(std::move(saved)) {}

  // For each snapshot, call these in order. `identities` are those of its processes.
  void add_processes(const Snapshot& snapshot, const std::vector<Identity>& identities);
  // `report` has the kill's victim as its last. Sets its `in_a_row`, and its domain's `owner`.
  void add_kill(const Snapshot& snapshot, const KillEvent& kill, KillReport& report);
  // Sets each domain's `owner` and `in_a_row`.
  void add_domains(const Snapshot& snapshot, std::vector<DomainState>& domains);
  // A workload with no kill stays for `keep_ns` after its end.
  void forget_the_old(int64_t now_ns, int64_t keep_ns);

  [[nodiscard]] const std::map<Workload, WorkloadState>& states() const { return states_; }

 private:
  void note(const Workload& workload, const ProcessSample& speaker, int64_t started_ns,
            const Snapshot& snapshot);
  [[nodiscard]] std::optional<Owner> owner_of(const DomainState& domain,
                                              const CgroupIdTable& ids) const;
  [[nodiscard]] int32_t kills_in_a_row(const Workload& workload, int64_t unix_ns) const;

  std::map<Workload, WorkloadState> states_;
};

}  // namespace oomcast
