#include "agent/launch/step_share.h"

namespace oomcast {

StepShare::StepShare(Siblings siblings, WatchOptions& watch)
    : siblings_(std::move(siblings)), watch_(watch) {
  find_siblings();
}

// A task takes over one sample late, so that it does not repeat what the one before it said last.
void StepShare::find_siblings() {
  const auto others = siblings_.others();
  watch_.also_below.clear();
  for (const Siblings::Task& task : others) {
    watch_.also_below.insert(task.supervisor);
    watch_.except.insert({task.watcher, task.witness});
  }
  const bool is_first = siblings_.is_first(others);
  speaks_ = std::exchange(was_first_, is_first) && is_first;
}

void StepShare::update(const Snapshot& snapshot) {
  const auto before = std::exchange(foreign_, {});
  for (const ProcessSample& process : snapshot.processes) {
    if (before.contains(process.key) || foreign_.contains(process.parent) ||
        watch_.also_below.contains(process.parent.pid))
      foreign_.insert(process.key);
  }
  find_siblings();
}

std::vector<ProcessState> StepShare::own_among(std::vector<ProcessState> processes) const {
  std::erase_if(processes, [&](const ProcessState& process) { return !is_own(process.sample); });
  return processes;
}

}  // namespace oomcast
