// Reads the attached probes: the process table and the two event rings.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "agent/sources/ebpf/copy_estimates.h"
#include "agent/sources/ebpf/fallback_table.h"
#include "agent/sources/ebpf/fault_budget.h"
#include "agent/sources/ebpf/hooks.h"
#include "agent/sources/procfs/smaps_budget.h"
#include "agent/sources/source.h"

struct oc_counters;
struct oc_task;
struct ring_buffer;

namespace oomcast {

class Probes : public Source {
 public:
  static Result<std::unique_ptr<Probes>> open(const HookOptions& options);
  Probes(AttachedHooks hooks, size_t fault_budget, double run_seconds);
  ~Probes() override;

  Result<KernelReading> read() override;
  void watch(const std::vector<int32_t>& pids) override;
  [[nodiscard]] SourceHealth health() const override;
  [[nodiscard]] int event_fd() const override;
  bool drain() override;
  [[nodiscard]] const std::vector<TaskReading>* waiting_events() const override;
  [[nodiscard]] int64_t map_bytes() const override;
  [[nodiscard]] ProbeCost cost() const override { return budget_.cost(); }
  Result<> try_privileged_calls() override;

 private:
  static int on_lifecycle(void* self, void* data, size_t size);
  static int on_kill(void* self, void* data, size_t size);
  [[nodiscard]] TaskReading convert(const oc_task& task) const;
  TaskReading convert_event(const oc_task& task, uint64_t time_ns, bool is_exit);
  void add_counters(const oc_counters& counters, bool from_fork, ProcessSample& sample) const;
  [[nodiscard]] bool attached(std::string_view probe) const;
  Result<std::vector<TaskReading>> iterate_tasks();
  Result<std::vector<TaskReading>> list_tasks();
  Result<std::vector<TaskReading>> read_table();  // with the estimated copies

  AttachedHooks hooks_;
  bool counts_cow_;
  bool counts_mappings_;
  FaultBudget budget_;
  CopyEstimates copies_;
  SmapsBudget smaps_budget_{0.002, 0.1};
  double counting_since_ = 0;
  std::future<void> detached_;           // valid while the COW hooks are being detached
  std::optional<FallbackTable> polled_;  // if the task iterator was refused
  ring_buffer* rings_ = nullptr;
  KernelReading pending_;
  std::unordered_map<uint64_t, std::string> cgroup_paths_;
  std::vector<int32_t> watched_;
  std::string buffer_;  // for the iterator
  size_t rows_ = 0;     // in the last table
};

}  // namespace oomcast
