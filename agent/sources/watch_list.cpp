#include "agent/sources/watch_list.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "agent/base/file.h"
#include "agent/model/owner.h"
#include "agent/sources/slurm_claims.h"

namespace oomcast {
namespace {

// Each framework maps more code than this, so smaller processes are not checked.
constexpr int64_t kLeastFrameworkCode = int64_t{16} << 20;
// Shells, sandboxes and most sidecars have less memory, and would only give a job a poor name.
constexpr int64_t kLeastPlacedBytes = int64_t{8} << 20;
constexpr int64_t kLongestRecheckNs = 30'000'000'000;

// Events and table rows can be out of order or partial, so each counter keeps its maximum.
void keep_counters(const ProcessSample& old, ProcessSample& now) {
  now.minor_faults = std::max(now.minor_faults, old.minor_faults);
  now.major_faults = std::max(now.major_faults, old.major_faults);
  now.cow_copied = std::max(now.cow_copied, old.cow_copied);
  if (!old.mappings || !now.mappings) return;
  for (size_t i = 0; i < kMappingCalls.size(); ++i) {
    now.mappings->calls.at(i) = std::max(now.mappings->calls.at(i), old.mappings->calls.at(i));
    now.mappings->bytes.at(i) = std::max(now.mappings->bytes.at(i), old.mappings->bytes.at(i));
  }
}

void copy_program(const ProcessFacts& from, ProcessFacts& to) {
  to.program = from.program;
  to.command = from.command;
  to.torch = from.torch;
  to.other_framework = from.other_framework;
  to.rank = from.rank;
  to.mpi = from.mpi;
  to.hpc_job = from.hpc_job;
  to.hpc_step = from.hpc_step;
}

void set_slurm_job(const std::string& job, ProcessFacts& facts) {
  if (job == facts.hpc_job) return;
  facts.hpc_job = job;
  facts.hpc_step.clear();
}

bool is_roots(const ProcessSample& process, std::string_view comm) {
  return process.uid == 0U && process.facts.comm == comm;
}

}  // namespace

WatchList::Entry& WatchList::merge_reading(TaskReading task, MapCursor<Entries>& cursor) {
  const auto [entry, is_new] = cursor.find_or_make(task.sample.key);
  if (!is_new && task.exec_id < entry.task.exec_id) return entry;  // older than the last table
  ProcessSample& now = task.sample;
  ProcessSample& old = entry.task.sample;
  if (options_.match && !entry.matched && (is_new || now.facts.comm != old.facts.comm))
    entry.matched = std::regex_search(now.facts.comm, *options_.match);
  if (!is_new) {
    now.parent = old.parent;
    if (now.cgroup.empty()) now.cgroup = std::move(old.cgroup);
    if (!now.end_ns) now.end_ns = old.end_ns;
    keep_counters(old, now);
    now.facts.by_placement = old.facts.by_placement;
  }
  if (!is_new && task.exec_id != entry.task.exec_id) {
    entry.program_read = false;
    entry.replaced = entry.watched;
    entry.checked_code_bytes = entry.next_check_ns = 0;
  } else if (!is_new) {
    copy_program(old.facts, now.facts);
    // A process may get its title after its command line was read.
    if (now.facts.comm.starts_with("VLLM::")) now.facts.command = Command::task_runner;
    now.facts.worker_handlers |= old.facts.worker_handlers;
    now.memory.max_rss = std::max(now.memory.max_rss, old.memory.max_rss);
  }
  entry.task = std::move(task);
  return entry;
}

void WatchList::detect_frameworks(Entry& entry, int64_t now_ns) {
  ProcessSample& sample = entry.task.sample;
  if (sample.facts.torch || sample.end_ns || entry.task.code_bytes < kLeastFrameworkCode ||
      entry.task.code_bytes == entry.checked_code_bytes || now_ns < entry.next_check_ns) {
    return;
  }
  // A JIT compiler keeps mapping code, so the interval between checks grows with the process's age.
  entry.next_check_ns = now_ns + std::min((now_ns - sample.key.start_ns) / 10, kLongestRecheckNs);
  entry.checked_code_bytes = entry.task.code_bytes;
  const auto found = procfs_.read_frameworks(sample.key.pid, sample.facts);
  if (!found && !options_.is_one_job() &&
      (found.error().code == EACCES || found.error().code == EPERM) &&
      std::exchange(options_.warns_of_access, false)) {
    log::warning(found.error().cause +
                 "; jobs of other users go unnoticed without CAP_SYS_PTRACE and "
                 "CAP_DAC_READ_SEARCH");
  }
}

void WatchList::fill_program(Entry& entry, const Entry* parent) {
  ProcessSample& sample = entry.task.sample;
  if (sample.cgroup.empty() && parent != nullptr) sample.cgroup = parent->task.sample.cgroup;
  if (entry.program_read) return;
  // A fork runs its parent's program, as long as the parent has not replaced that since.
  if (sample.facts.forked && parent != nullptr && parent->program_read &&
      parent->task.exec_id == entry.task.exec_id) {
    copy_program(parent->task.sample.facts, sample.facts);
    entry.job = parent->job;
    entry.program_read = true;
  } else if (!sample.end_ns) {
    entry.program_read = procfs_.read_program(sample.key.pid, sample.facts, entry.job);
  }
  // A title overwrites the environment.
  if (sample.facts.hpc_job.empty() && parent != nullptr &&
      sample.facts.command == Command::task_runner) {
    sample.facts.hpc_job = parent->task.sample.facts.hpc_job;
    sample.facts.hpc_step = parent->task.sample.facts.hpc_step;
  }
}

// The outermost slurmstepd counts, since a job's own processes can have any name.
void WatchList::note_step_daemon(Entry& entry, const Entry& parent) const {
  if (entry.step_daemons_job) return;
  const ProcessSample& above = parent.task.sample;
  entry.step_daemons_job = parent.step_daemons_job;
  if (entry.step_daemons_job.value_or("").empty() && is_roots(above, "slurmstepd")) {
    entry.step_daemons_job =
        job_in_step_title(read_or_empty(procfs_.of(above.key.pid) / "cmdline"));
  }
}

// Pods and users take turns for the places, each with its oldest processes. Returns how many
// processes get none.
int64_t WatchList::apply_cap(const std::vector<Entry*>& by_age) const {
  if (by_age.size() <= options_.max_processes) return 0;
  std::vector<Entry*> wanted;
  std::ranges::copy_if(by_age, std::back_inserter(wanted), &Entry::watched);
  if (wanted.size() <= options_.max_processes) return 0;
  CgroupIdTable ids;
  CgroupIdTable known = cgroup_ids_;
  const std::vector<size_t> order = fair_order(wanted, [&](const Entry* entry) {
    const ProcessSample& process = entry->task.sample;
    const CgroupIds& in = ids.add(process.cgroup, known);
    const bool is_pod = !in.pod_uid.empty() && !in.may_be_named_by(process.uid);
    return Share{is_pod ? in.pod_uid : share_of({}, process.uid).owner, process.cgroup};
  });
  for (size_t i = options_.max_processes; i < order.size(); ++i) wanted[order[i]]->watched = false;
  return static_cast<int64_t>(order.size() - options_.max_processes);
}

// One job is the caller's own, so its environment is believed.
void WatchList::add_watched(const std::vector<Entry*>& by_age, Snapshot& snapshot) {
  CgroupIdTable known = std::exchange(cgroup_ids_, {});
  std::vector<Entry*> watched;
  std::vector<SlurmClaim> claims;
  bool slurmd_runs = false;
  for (Entry* entry : by_age) {
    const ProcessSample& sample = entry->task.sample;
    slurmd_runs = slurmd_runs || is_roots(sample, "slurmd");
    if (!entry->watched) continue;
    watched.push_back(entry);
    if (!options_.is_one_job())
      claims.push_back({&sample, &cgroup_ids_.add(sample.cgroup, known), entry->step_daemons_job});
  }
  const std::vector<std::string> jobs = settle_slurm_jobs(claims, slurmd_runs);
  snapshot.processes.reserve(watched.size());
  for (size_t i = 0; i < watched.size(); ++i) {
    Entry& entry = *watched[i];
    ProcessSample& sample = snapshot.processes.emplace_back(entry.task.sample);
    if (std::exchange(entry.replaced, false) && !sample.end_ns)
      snapshot.censuses.push_back({.pid = sample.key.pid, .time_ns = snapshot.time_ns});
    if (options_.user_name && sample.uid && !snapshot.user_names.contains(*sample.uid))
      snapshot.user_names[*sample.uid] = options_.user_name(*sample.uid);
    entry.hpc_job = options_.is_one_job() ? sample.facts.hpc_job : jobs[i];
    if (!entry.hpc_job.empty() && entry.hpc_job == sample.facts.hpc_job) {
      const auto [job, is_new] = snapshot.slurm_jobs.try_emplace(entry.hpc_job, entry.job);
      if (is_new && options_.user_name && sample.uid > 0U)
        job->second.user = options_.user_name(sample.uid.value_or(0));
    }
    set_slurm_job(entry.hpc_job, sample.facts);
  }
}

void WatchList::update(const KernelReading& reading, Snapshot& snapshot) {
  std::erase_if(ended_, [](const auto& entry) { return entry.second.tables_missed == 2; });
  for (auto& [key, entry] : ended_) ++entry.tables_missed;
  MapCursor cursor(entries_);
  for (const TaskReading& task : reading.events) {
    if (!ended_.contains(task.sample.key)) merge_reading(task, cursor);
  }
  for (const TaskReading& task : reading.table) {
    if (ended_.contains(task.sample.key)) continue;
    Entry& entry = merge_reading(task, cursor);
    entry.listed_ns = snapshot.time_ns;
    entry.tables_missed = -1;
  }

  std::vector<Entry*> by_age;  // so parents come before their children
  by_age.reserve(entries_.size());
  for (auto& [key, entry] : entries_) {
    ++entry.tables_missed;
    by_age.push_back(&entry);
  }
  const auto start = [](const Entry* entry) { return entry->task.sample.key.start_ns; };
  if (!std::ranges::is_sorted(by_age, {}, start)) std::ranges::stable_sort(by_age, {}, start);

  for (Entry* entry : by_age) {
    ProcessSample& sample = entry->task.sample;
    // Gone from the table: its exit event gets one more sample to arrive, then counts as lost.
    if (entry->tables_missed > 1 && !sample.end_ns) {
      sample.end_ns = std::max(entry->listed_ns, sample.key.start_ns);
    }
    const Entry* parent = cursor.find(sample.parent);
    const bool inherits =
        parent != nullptr && parent->watched && !options_.except.contains(sample.key.pid);
    if (entry->watched || inherits) fill_program(*entry, parent);
    if (parent != nullptr) note_step_daemon(*entry, *parent);
    const bool selected = inherits || is_selected(*entry) || (!entry->watched && is_placed(*entry));
    if (selected || entry->watched || !options_.is_one_job())
      detect_frameworks(*entry, snapshot.time_ns);
    const bool was_watched = entry->watched;
    entry->watched = entry->watched || selected || is_selected(*entry);
    if (!entry->watched) continue;
    fill_program(*entry, parent);
    sample.facts.by_placement =
        !is_selected(*entry) &&
        (parent != nullptr && parent->watched
             ? parent->task.sample.facts.by_placement
             : !options_.is_one_job() && (sample.facts.by_placement || !was_watched));
  }
  snapshot.health.processes_over_cap += apply_cap(by_age);
  add_watched(by_age, snapshot);
  has_sampled_ = true;

  watched_.clear();
  std::erase_if(entries_, [&](const auto& entry) {
    if (!entry.second.task.sample.end_ns) {
      if (entry.second.watched) watched_.push_back(entry.first);
      return false;
    }
    ended_.insert(entry).first->second.tables_missed = 0;
    return true;
  });
}

void WatchList::add_kills(std::vector<KillEvent> kills, Snapshot& snapshot) const {
  for (KillEvent& kill : kills) {
    bool watched = kill.victim.key.pid == 0;  // an unidentified victim in a watched cgroup
    for (const auto* known : {&entries_, &ended_}) {
      const auto found = known->find(kill.victim.key);
      if (found == known->end()) continue;
      copy_program(found->second.task.sample.facts, kill.victim.facts);
      set_slurm_job(found->second.hpc_job, kill.victim.facts);
      watched = found->second.watched;
    }
    if (watched || !options_.is_one_job()) snapshot.kills.push_back(std::move(kill));
  }
}

bool WatchList::is_selected(const Entry& entry) const {
  const ProcessSample& sample = entry.task.sample;
  if (!options_.is_one_job())
    return entry.matched || sample.facts.has_framework() || sample.facts.comm == "raylet";
  if (options_.except.contains(sample.key.pid)) return false;
  return (!has_sampled_ && options_.running.contains(sample.key.pid)) ||
         (options_.below != 0 && sample.parent.pid == options_.below) ||
         options_.also_below.contains(sample.parent.pid) ||
         (!entry.watched && is_in_slurm_job(entry));
}

bool WatchList::is_in_slurm_job(const Entry& entry) const {
  const ProcessSample& sample = entry.task.sample;
  const auto& job = options_.slurm_job;
  return job && sample.uid == job->uid && sample.facts.comm != "slurmstepd" &&
         (entry.step_daemons_job == job->id || ids_in_cgroup(sample.cgroup).hpc_job == job->id);
}

bool WatchList::is_placed(const Entry& entry) const {
  const ProcessSample& sample = entry.task.sample;
  return options_.is_job && sample.memory.anon >= kLeastPlacedBytes &&
         sample.facts.comm != "slurmstepd" && !sample.facts.comm.starts_with("oomcast") &&
         (entry.step_daemons_job || options_.is_job(sample.cgroup));
}

bool WatchList::is_watched(const ProcessKey& key) const {
  return std::ranges::binary_search(watched_, key);
}

std::vector<int32_t> WatchList::live_pids() const {
  std::vector<int32_t> pids(watched_.size());
  std::ranges::transform(watched_, pids.begin(), &ProcessKey::pid);
  pids.erase(std::unique(pids.begin(), pids.end()), pids.end());  // a PID can be reused
  return pids;
}

}  // namespace oomcast
