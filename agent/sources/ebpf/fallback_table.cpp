#include "agent/sources/ebpf/fallback_table.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "agent/base/file.h"
#include "bpf/shared.h"

namespace oomcast {
namespace {

constexpr int64_t kSameStartNs = 25'000'000;  // over two ticks
constexpr int64_t kReadingsKept = 3;

// Sets errno if it is empty.
std::optional<oc_task_state> state_of(int32_t pid, int states) {
  const Fd process = open_process(pid);
  const int key = process.get();
  oc_task_state state{};
  return process && bpf_map_lookup_elem(states, &key, &state) == 0 ? std::optional(state)
                                                                   : std::nullopt;
}

}  // namespace

Result<> FallbackTable::try_lookup() const {
  if (state_of(getpid(), states_) || errno == ENOENT) return {};
  return fail_errno("cannot read a map", errno);
}

FallbackTable::Known& FallbackTable::match_keys(ProcessSample& sample) {
  const auto is_same = [](const Known& known, const ProcessKey& key) {
    return std::abs(known.start_ns - key.start_ns) < kSameStartNs;
  };
  const auto parent = known_.find(sample.parent.pid);
  const bool has_parent = parent != known_.end() && is_same(parent->second, sample.parent);
  if (has_parent) sample.parent.start_ns = parent->second.start_ns;
  const auto [found, is_new] = known_.try_emplace(sample.key.pid);
  Known& known = found->second;
  if (is_new || !is_same(known, sample.key)) {
    // A rounded start must not put a process before its parent.
    known = {.start_ns = std::max(sample.key.start_ns, has_parent ? sample.parent.start_ns : 0),
             .exec_id = (has_parent ? parent->second.exec_id : 0) + (sample.facts.forked ? 0 : 1)};
  }
  known.seen_in = readings_;
  sample.key.start_ns = known.start_ns;
  return known;
}

void FallbackTable::match(TaskReading& task) {
  Known& known = match_keys(task.sample);
  if (std::exchange(known.probed_exec_id, task.exec_id).value_or(task.exec_id) != task.exec_id) {
    ++known.exec_id;
    known.polled_exec_id.reset();
  }
  task.exec_id = known.exec_id;
  task.tlb_flushes.reset();  // the table's rows have none to compare with
}

Result<std::vector<TaskReading>> FallbackTable::read(const AddCounters& add_counters) {
  auto reading = polled_.read();
  if (!reading) return tl::unexpected(reading.error());
  for (TaskReading& task : reading->table) {
    Known& known = match_keys(task.sample);
    if (std::exchange(known.polled_exec_id, task.exec_id).value_or(task.exec_id) != task.exec_id) {
      ++known.exec_id;
      known.probed_exec_id.reset();
    }
    task.exec_id = known.exec_id;
    task.sample.counted_from_start = false;
    if (const auto state = state_of(task.sample.key.pid, states_))
      add_counters(*state, task.sample);
  }
  std::erase_if(
      known_, [&](const auto& entry) { return entry.second.seen_in + kReadingsKept < readings_; });
  ++readings_;
  return std::move(reading->table);
}

}  // namespace oomcast
