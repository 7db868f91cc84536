#include "agent/sources/killers/slurm_limits.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "agent/base/file.h"

namespace oomcast {
namespace {

// The last is where slurmd keeps the file that it has fetched, on a cluster without one.
std::optional<SlurmMeasure> read_measure() {
  for (const char* path :
       {static_cast<const char*>(std::getenv("SLURM_CONF")), "/etc/slurm/slurm.conf",
        "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"}) {
    if (const auto text = read_file(path != nullptr ? path : "")) return parse_slurm(*text);
  }
  return std::nullopt;
}

std::string scontrol(const std::string& arguments) {
  const std::string command = "timeout -s KILL 10 scontrol " + arguments + " 2>/dev/null";
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.c_str(), "re"), pclose);
  return output ? read_all(fileno(output.get()), kDefaultReadLimit).value_or("") : "";
}

// A Slurm that does not say is taken to be the newest.
int64_t ask_release() {
  return parse_release(scontrol("--version")).value_or(INT32_MAX);
}

// The memory of the job's first node. 0 if the controller does not say.
int64_t ask_controller(uint64_t job) {
  const std::string text = scontrol("--details show job " + std::to_string(job));
  const size_t nodes = text.find(" CPU_IDs=");
  for (const std::string_view word :
       split(std::string_view(text).substr(std::min(nodes, text.size())), ' ')) {
    if (word.starts_with("Mem="))
      return int64_t{parse_number<uint32_t>(trim(word.substr(4))).value_or(0)} << 20;
  }
  return 0;
}

bool is_ready(const std::shared_future<int64_t>& answer) {
  return answer.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

bool sums_rss(SlurmMeasure measure) {
  return measure == SlurmMeasure::rss || measure == SlurmMeasure::anonymous;
}

bool reads_cgroups(SlurmMeasure measure) {
  return measure == SlurmMeasure::cgroup || measure == SlurmMeasure::cgroup_no_file_cache;
}

// The path up to the end of its first name that starts with `prefix`. Empty if it has none.
std::string_view path_through(std::string_view cgroup, std::string_view prefix) {
  const size_t at = cgroup.find(prefix);
  return at == std::string_view::npos ? "" : cgroup.substr(0, cgroup.find('/', at + 1));
}

void add_process(DomainSample& job, const ProcessSample& process, SlurmMeasure measure) {
  const ProcessMemory& memory = process.memory;
  if (!sums_rss(measure)) {  // each shared page counts once
    const int64_t inherited = process.facts.forked ? process.inherited.value_or(0) : 0;
    job.anon += memory.anon -
                std::clamp<int64_t>(inherited - process.cow_copied.value_or(0), 0, memory.anon);
    job.shmem = std::max(job.shmem, memory.shmem);
    job.locked = std::max(job.locked, memory.file);
    return;
  }
  job.anon += memory.anon;
  job.shmem += measure == SlurmMeasure::rss ? memory.shmem : 0;
  job.locked += measure == SlurmMeasure::rss ? memory.file : 0;
}

void add_processes(DomainSample& job, const Snapshot& snapshot,
                   const std::vector<const ProcessSample*>& unwatched, SlurmMeasure measure) {
  std::set<ProcessKey> parents;
  for (const ProcessSample& process : snapshot.processes) {
    if (process.end_ns || !contains(job, process)) continue;
    add_process(job, process, measure);
    parents.insert(process.parent);
  }
  // The shell or the `oomcast run` that has started the job counts too, with its other children.
  for (const ProcessSample* process : unwatched) {
    if (process->key.pid > 1 && process->facts.comm != "slurmstepd" &&
        (parents.contains(process->key) ||
         (parents.contains(process->parent) && process->parent.pid > 1 && process->facts.forked)))
      add_process(job, *process, measure);
  }
}

}  // namespace

// On v2, Slurm takes memory.current from 23.11, and heeds no_file_cache from 25.11. Earlier it took
// anonymous memory, as it does on v1, and until 23.02.6 it added the huge pages a second time.
void add_task(DomainSample& job, const Counters& stat, const TaskAccounting& accounting) {
  job.anon += stat[accounting.v2 ? "anon" : "total_rss"];
  if (!accounting.v2) return;
  if (accounting.release < 23'02'06) job.anon += stat["anon_thp"];
  if (accounting.release < 23'11'00) return;
  const bool drops_cache =
      accounting.limited || (accounting.no_file_cache && accounting.release >= 25'11'00);
  const int64_t dropped = drops_cache ? stat["active_file"] + stat["inactive_file"] : 0;
  job.shmem += stat["shmem"];
  job.locked += std::max<int64_t>(stat["file"] - stat["shmem"] - dropped, 0);
  // The "kernel" total came in Linux 5.18.
  const int64_t parts = stat["kernel_stack"] + stat["pagetables"] + stat["percpu"] + stat["slab"];
  job.kernel += std::max(stat["kernel"], parts) + stat["sock"] -
                (accounting.limited ? stat["slab_reclaimable"] : 0);
}

// A task's cgroup is JOB/step_N/.../task_N. Returns whether any could be read.
bool SlurmLimits::add_tasks(DomainSample& job, const Snapshot& snapshot,
                            const std::vector<const ProcessSample*>& unwatched) const {
  std::set<std::string_view> tasks;
  std::string_view of_job;
  for (const ProcessSample& process : snapshot.processes) {
    const std::string_view task = path_through(process.cgroup, "/task_");
    if (process.end_ns || task.empty() || !contains(job, process)) continue;
    tasks.insert(task);
    of_job = task.substr(0, task.find("/step_"));
  }
  if (tasks.empty()) return false;
  for (const ProcessSample* process : unwatched) {
    const std::string_view task = path_through(process->cgroup, "/task_");
    if (!task.empty() && is_within(task, of_job)) tasks.insert(task);
  }
  bool found = false;
  for (const std::string_view task : tasks) {
    const auto stat = cgroups_.memory_stat(task);
    if (!stat) continue;
    found = true;
    const bool limited = std::ranges::any_of(snapshot.domains, [&](const DomainSample& level) {
      return level.kind == DomainKind::cgroup && level.limit <= job.limit &&
             is_within(task, level.cgroup);
    });
    add_task(job, *stat,
             {.v2 = cgroups_.is_v2(),
              .release = static_cast<int32_t>(release_.get()),
              .no_file_cache = measure_ == SlurmMeasure::cgroup_no_file_cache,
              .limited = limited});
  }
  return found;
}

// An srun outside any allocation does not put its --mem into the environment.
int64_t SlurmLimits::memory_of(uint64_t job) {
  auto& answer = asked_[job];
  if (!answer.valid()) answer = std::async(std::launch::async, ask_controller, job);
  return is_ready(answer) ? answer.get() : 0;
}

void SlurmLimits::add_to(Snapshot& snapshot, const std::vector<const ProcessSample*>& unwatched) {
  constexpr int64_t kRereadNs = 300'000'000'000;
  std::erase_if(asked_, [&](const auto& job) {
    return !snapshot.slurm_jobs.contains(std::to_string(job.first)) && is_ready(job.second);
  });
  if (snapshot.slurm_jobs.empty()) return;
  if (!read_ns_ || snapshot.time_ns - *read_ns_ > kRereadNs) {
    measure_ = read_measure();
    read_ns_ = snapshot.time_ns;
  }
  if (!measure_) return;
  if (reads_cgroups(*measure_)) {
    if (!release_.valid()) release_ = std::async(std::launch::async, ask_release);
    if (!is_ready(release_)) return;
  }
  for (const auto& [id, job] : snapshot.slurm_jobs) {
    DomainSample domain{.kind = DomainKind::job,
                        .id = parse_number<uint64_t>(id).value_or(0),
                        .limit = job.memory,
                        .killer = Killer::slurm,
                        .sums_rss = sums_rss(*measure_)};
    if (domain.limit == 0) domain.limit = memory_of(domain.id);
    const bool runs = std::ranges::any_of(snapshot.processes, [&](const ProcessSample& process) {
      return !process.end_ns && contains(domain, process);
    });
    if (domain.limit == 0 || !runs) continue;
    // A container can hide the tasks' cgroups.
    if (!reads_cgroups(*measure_) || !add_tasks(domain, snapshot, unwatched))
      add_processes(domain, snapshot, unwatched, *measure_);
    snapshot.domains.push_back(domain);
  }
}

}  // namespace oomcast
