#include "agent/sources/procfs/polled_table.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <memory>

#include "agent/base/file.h"
#include "agent/base/system.h"
#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/sources/cgroupfs/own_cgroup.h"
#include "agent/sources/procfs/address_space.h"

namespace oomcast {
namespace {

// An unwatched process whose size is unchanged has its other files read at every tenth sample.
constexpr int64_t kIdleReadings = 10;
// smaps_rollup takes too long for a larger process, so its pages are sampled.
constexpr int64_t kLargestForSmaps = int64_t{4} << 30;
constexpr int64_t kLeastAnonForSmaps = int64_t{16} << 20;

CowEstimate::Usage usage_of(const ProcessSample& sample, double now) {
  return {now, sample.memory.anon, sample.minor_faults * page_size()};
}

// A worker catches these three. So does a trainer with faulthandler and a SIGTERM handler, but that
// catches SIGABRT too; of its forks, workers are the ones with a thread that feeds their queue.
bool has_worker_handlers(const TaskStatus& status, const TaskStat& stat) {
  return status.catches(SIGBUS) && status.catches(SIGFPE) && status.catches(SIGTERM) &&
         (!status.catches(SIGABRT) || (stat.forked && stat.threads > 1));
}

}  // namespace

std::optional<int64_t> shared_anon_of(const ProcessSample& sample) {
  if (sample.memory.rss() <= kLargestForSmaps)
    return parse_shared_anon(proc_text(sample.key.pid, "smaps_rollup"), sample.memory.shmem);
  const auto own = AddressSpace(sample.key.pid).estimate_own_bytes();
  if (!own) return std::nullopt;
  return std::max<int64_t>(sample.memory.anon - *own, 0);
}

PolledTable::PolledTable(std::string why, bool estimates_cow)
    : why_(std::move(why)),
      estimates_cow_(estimates_cow),
      ns_per_tick_(1'000'000'000 / sysconf(_SC_CLK_TCK)),
      // In whole ticks, so that a process has the same key after a restart.
      suspended_ns_((clock_ns(CLOCK_BOOTTIME) - monotonic_ns()) / ns_per_tick_ * ns_per_tick_) {}

SourceHealth PolledTable::health() const {
  return {.source = "procfs",
          .probes = {{"process_table", true, "/proc; " + why_},
                     {"cow", true, "estimated from smaps_rollup and page faults"},
                     {"mappings", false, "needs eBPF"},
                     {"exit", false, "needs eBPF"},
                     {"oom_kill", true, "the cgroup's counter; the victim is inferred"}}};
}

// False if the process is exiting.
bool PolledTable::read_details(Task& task) {
  ProcessSample& sample = task.reading.sample;
  const TaskStatus status = parse_status(proc_text(sample.key.pid, "status"));
  // If only the main thread has exited, the process is alive but its status shows no memory.
  if (!status.memory) return task.stat.threads > 1 && !status.killed;
  const std::string cgroup =
      from_mounted_root(parse_memory_cgroup(proc_text(sample.key.pid, "cgroup")));
  if (cgroup != sample.cgroup) {
    // On v1, a process that has begun to exit is shown in the root cgroup.
    const auto stat = parse_stat(proc_text(sample.key.pid, "stat"));
    if (sample.cgroup.empty() || (stat && !stat->exiting)) sample.cgroup = cgroup;
  }
  sample.memory = *status.memory;
  sample.uid = status.uid;
  sample.facts.worker_handlers = has_worker_handlers(status, task.stat);
  sample.oom_score_adj =
      parse_number<int32_t>(trim(proc_text(sample.key.pid, "oom_score_adj"))).value_or(0);
  task.reading.code_bytes = status.code_bytes;
  return true;
}

std::optional<PolledTable::Task> PolledTable::read_task(int32_t pid, const TaskStat& stat) {
  const auto old = tasks_.find(pid);
  const bool known = old != tasks_.end() && old->second.stat.start_ticks == stat.start_ticks;
  Task task = known ? old->second : Task{};
  task.is_new = !known;
  const bool rss_changed = task.stat.rss_pages != stat.rss_pages;
  if (known && stat.rss_pages > 0 &&
      (task.stat.image != stat.image || task.stat.forked != stat.forked)) {
    ++task.reading.exec_id;
    task.cow.reset();
  }
  task.stat = stat;
  task.reading.sample.threads = stat.threads;
  ProcessSample& sample = task.reading.sample;
  sample.key = {pid, stat.start_ticks * ns_per_tick_ - suspended_ns_};
  sample.facts.comm = stat.comm;
  sample.facts.forked = stat.forked;
  sample.minor_faults = stat.minor_faults;
  sample.major_faults = stat.major_faults;
  const bool due =
      !known || rss_changed || watched_.contains(pid) || (readings_ + pid) % kIdleReadings == 0;
  if (due && !read_details(task)) return std::nullopt;
  return task;
}

void PolledTable::link_to_parent(Task& task, std::map<int32_t, Task>& tasks) const {
  ProcessSample& sample = task.reading.sample;
  sample.counted_from_start = readings_ > 0;
  const auto found = tasks.find(task.stat.parent_pid);
  if (found == tasks.end()) return;
  const Task& parent = found->second;
  sample.parent = parent.reading.sample.key;
  const bool same_program = task.stat.forked && task.stat.image == parent.stat.image;
  task.reading.exec_id = parent.reading.exec_id + (same_program ? 0 : 1);
  if (!task.stat.forked) return;
  // Either may have grown in the moment since the fork, but rarely both.
  const int64_t inherited = std::min(sample.memory.anon, parent.reading.sample.memory.anon);
  task.cow = sample.counted_from_start ? CowEstimate(to_seconds(sample.key.start_ns), inherited)
                                       : CowEstimate();
}

// Reads how much the process still shares, if that is due and the time budget allows.
void PolledTable::measure(const ProcessSample& sample, CowEstimate& cow, ForkGroup& group,
                          double now) {
  if (cow.due() > now || !smaps_budget_.allows(now) || sample.memory.anon < kLeastAnonForSmaps)
    return;
  const auto shared = smaps_budget_.spend_on(now, [&] { return shared_anon_of(sample); });
  if (!shared) return;
  if (const auto mix = cow.measure(usage_of(sample, now), *shared)) {
    group.mix = mix;
    group.due = cow.due();
  }
}

// Until a new group is measured, it is taken to be like the last one of its kind.
PolledTable::ForkGroup& PolledTable::group_of(const ProcessSample& fork,
                                              std::list<ForkGroup>& groups) const {
  constexpr int64_t kTogetherNs = 3'000'000'000;
  ForkGroup fresh{fork.facts.worker_handlers, fork.key.start_ns, std::nullopt, 0, readings_};
  for (ForkGroup& group : groups) {
    if (group.workers != fresh.workers) continue;
    if (std::abs(group.start_ns - fresh.start_ns) < kTogetherNs) {
      group.used_in = readings_;
      return group;
    }
    if (group.mix) fresh.mix = group.mix;
  }
  return groups.emplace_back(fresh);
}

// One fork of each group is measured first. The others get what is left of half the budget.
void PolledTable::estimate_copies(double now) {
  struct Fork {
    ProcessSample* sample;
    CowEstimate* cow;
    ForkGroup* group;
  };
  std::vector<Fork> forks;
  for (auto& [pid, task] : tasks_) {
    task.forks.remove_if([&](const ForkGroup& group) { return group.used_in + 1 < readings_; });
    ProcessSample& sample = task.reading.sample;
    sample.cow_copied = sample.inherited = std::nullopt;
    if (!task.cow || (!watched_.contains(pid) && !watched_.contains(sample.parent.pid))) continue;
    const auto parent = tasks_.find(sample.parent.pid);
    auto& groups = (parent == tasks_.end() ? task : parent->second).forks;
    forks.push_back({&sample, &*task.cow, &group_of(sample, groups)});
  }
  std::ranges::stable_sort(
      forks, {}, [](const Fork& fork) { return std::pair(fork.group->due, fork.cow->due()); });
  for (const auto& [sample, cow, group] : forks) {
    if (group->due <= now) measure(*sample, *cow, *group, now);
  }
  for (const auto& [sample, cow, group] : forks) {
    if (smaps_budget_.allows(now, 0.5)) measure(*sample, *cow, *group, now);
  }
  for (const auto& [sample, cow, group] : forks) {
    sample->cow_copied = cow->copied(usage_of(*sample, now), group->mix);
    sample->cow_estimated = sample->cow_copied.has_value();
    sample->inherited = cow->inherited();
  }
}

Result<KernelReading> PolledTable::read() {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc"), closedir);
  if (!folder) return fail_errno("/proc", errno, "mount procfs at /proc");
  std::map<int32_t, Task> tasks;
  std::map<int32_t, uint64_t> kernel_threads;
  while (const dirent* entry = readdir(folder.get())) {
    const auto pid = parse_number<int32_t>(entry->d_name);
    if (!pid) continue;
    const auto seen = kernel_threads_.find(*pid);
    const bool skip = seen != kernel_threads_.end() && seen->second == entry->d_ino;
    const auto stat = skip ? std::nullopt : parse_stat(proc_text(*pid, "stat"));
    if (skip || (stat && stat->kernel_thread)) {
      kernel_threads.emplace(*pid, entry->d_ino);
    } else if (auto task = stat ? read_task(*pid, *stat) : std::nullopt) {
      tasks.emplace(*pid, std::move(*task));
    }
  }

  const int64_t now_ns = monotonic_ns();
  KernelReading reading;
  for (auto& [pid, old] : tasks_) {
    const auto now = tasks.find(pid);
    if (now != tasks.end() && !now->second.is_new) continue;
    reading.events.emplace_back(std::move(old.reading)).sample.end_ns = now_ns;
  }
  for (auto& [pid, task] : tasks) {
    if (task.is_new) link_to_parent(task, tasks);
  }
  tasks_ = std::move(tasks);
  kernel_threads_ = std::move(kernel_threads);
  if (estimates_cow_) estimate_copies(to_seconds(now_ns));
  for (const auto& [pid, task] : tasks_) reading.table.push_back(task.reading);
  ++readings_;
  return reading;
}

}  // namespace oomcast
