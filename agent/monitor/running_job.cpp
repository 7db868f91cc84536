#include "agent/monitor/running_job.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/base/system.h"
#include "agent/base/text.h"
#include "agent/monitor/live_source.h"
#include "agent/sources/procfs/command_line.h"
#include "agent/sources/procfs/environment.h"
#include "agent/sources/procfs/task_files.h"

namespace oomcast {
namespace {

// Another user's process can be read by root, or with CAP_SYS_PTRACE.
bool is_someone_elses(int32_t pid) {
  return parse_status(proc_text(pid, "status")).uid != getuid() &&
         !Fd(open((Procfs().of(pid) / "maps").c_str(), O_RDONLY | O_CLOEXEC));
}

tl::unexpected<Error> not_yours(const std::string& what) {
  return fail(what + " belongs to another user", "run oomcast as that user, or with sudo");
}

// The process that has this id, or that has a thread with it.
Result<int32_t> live_process(const std::string& id) {
  const int32_t task = parse_number<int32_t>(id).value_or(0);
  if (task <= 0 || (kill(task, 0) != 0 && errno == ESRCH)) {
    return fail_errno("pid " + id, ESRCH,
                      "if the job has ended, `oomcast forecast` can explain it from its logs");
  }
  const int32_t pid =
      parse_number<int32_t>(trim(field_of(proc_text(task, "status"), "Tgid"))).value_or(task);
  const auto stat = parse_stat(proc_text(pid, "stat"));
  if (stat && stat->kernel_thread) return fail("pid " + id + " is a kernel thread");
  if (stat && stat->state == 'Z' && stat->threads <= 1)
    return fail_errno("pid " + id + " has ended", ESRCH);
  if (is_someone_elses(pid)) return not_yours("pid " + id);
  if (pid == getpid()) return fail_errno("pid " + id + " has been reused, for oomcast", ESRCH);
  return pid;
}

// A fork in its parent's process group, a child of multiprocessing, or a launcher's rank. The forks
// of a shell that has job control are in groups of their own.
bool works_for_parent(int32_t pid, const TaskStat& stat) {
  const int32_t parent = stat.parent_pid;
  const auto above = parse_stat(proc_text(parent, "stat"));
  const auto user = [](int32_t of) { return parse_status(proc_text(of, "status")).uid; };
  if (!above || user(pid) != user(parent)) return false;
  if (stat.forked) return stat.image == above->image && getpgid(pid) == getpgid(parent);
  const Command own = parse_command_line(proc_text(pid, "cmdline")).command;
  const Command parents = parse_command_line(proc_text(parent, "cmdline")).command;
  return parents == Command::launcher || (parents != Command::other && own != Command::other &&
                                          own != Command::python && own != Command::launcher);
}

int32_t top_process_of(int32_t pid) {
  for (std::optional<TaskStat> stat;
       (stat = parse_stat(proc_text(pid, "stat"))) && works_for_parent(pid, *stat);)
    pid = stat->parent_pid;
  return pid;
}

Result<RunningJob> with_descendants(std::set<int32_t> pids, std::optional<SlurmJobOfUser> slurm_job,
                                    const std::string& name) {
  auto processes = list_processes({.running = std::move(pids), .slurm_job = slurm_job});
  if (!processes) return tl::unexpected(processes.error());
  if (processes->empty()) return fail(name + " ended before it could be watched");
  return RunningJob{std::move(*processes), std::move(slurm_job), monotonic_ns()};
}

// Of several, as pgrep prints them, a worker may have ended since, and the oldest leads to the
// rest.
Result<RunningJob> job_of_processes(const std::vector<std::string>& ids) {
  std::vector<int32_t> pids;
  for (const std::string& id : ids) {
    const auto pid = live_process(id);
    if (pid) pids.push_back(*pid);
    if (!pid && (pid.error().code != ESRCH || (pids.empty() && &id == &ids.back())))
      return tl::unexpected(pid.error());
  }
  const int32_t oldest = std::ranges::min(pids, {}, [](int32_t pid) {
    return std::pair(parse_stat(proc_text(pid, "stat")).value_or(TaskStat()).start_ticks, pid);
  });
  const auto frameworks = list_processes({});
  if (!frameworks) return tl::unexpected(frameworks.error());
  const std::vector<int32_t> workload = pids_of(workload_of(oldest, *frameworks));
  std::set<int32_t> members(workload.begin(), workload.end());
  members.insert(top_process_of(oldest));
  auto job = with_descendants(std::move(members), std::nullopt, fmt::format("pid {}", oldest));
  if (!job) return job;
  const std::vector<int32_t> found = pids_of(job->processes);
  for (const int32_t pid : pids) {
    if (std::ranges::count(found, pid) == 0 && live_process(std::to_string(pid)))
      return fail(fmt::format("pids {} and {} are of different jobs", oldest, pid),
                  "give one of them");
  }
  return job;
}

bool has_slurm_id(const ProcessSample& process, const std::string& id) {
  if (process.facts.hpc_job.empty() || !has_substring(id, "_")) return process.facts.hpc_job == id;
  const std::string text = proc_text(process.key.pid, "environ");
  const Environment environment(text);
  return id == fmt::format("{}_{}", environment.text("SLURM_ARRAY_JOB_ID"),
                           environment.text("SLURM_ARRAY_TASK_ID"));
}

Result<RunningJob> job_of_slurm(const std::string& id) {
  auto listed = list_processes({}, true);
  if (!listed) return tl::unexpected(listed.error());
  std::erase_if(*listed, [&](const ProcessState& one) { return !has_slurm_id(one.sample, id); });
  const std::string name = "Slurm job " + id;
  if (listed->empty()) {
    return tl::unexpected(Error{
        name + " runs no program on this node",
        fmt::format("if it runs on another, try `srun --overlap --jobid {0} --ntasks-per-node 1 "
                    "oomcast watch --job {0}`",
                    id),
        ESRCH});
  }
  const ProcessSample largest =
      std::ranges::max(*listed, {}, [](auto& p) { return p.sample.memory.anon; }).sample;
  if (is_someone_elses(largest.key.pid)) return not_yours(name);
  const std::vector<int32_t> pids = pids_of(*listed);
  return with_descendants({pids.begin(), pids.end()},
                          SlurmJobOfUser{largest.facts.hpc_job, largest.uid}, name);
}

}  // namespace

bool is_job_id(std::string_view text) {
  const size_t mark = text.find('_');
  return parse_number<uint32_t>(text.substr(0, mark)) > 0U &&
         (mark == std::string_view::npos || parse_number<uint32_t>(text.substr(mark + 1)));
}

// One that has started since the job was found can have a reused PID.
bool RunningJob::is_in(const NodeState& state) const {
  return !state.processes.empty() && state.processes.front().sample.key.start_ns <= found_ns;
}

Result<RunningJob> find_running_job(const JobQuery& query) {
  if (const auto own = Procfs().check_own_namespace(); !own) return tl::unexpected(own.error());
  const std::string& id = query.ids.front();
  const bool is_slurm_job = query.is_slurm_job || has_substring(id, "_");
  if (is_slurm_job && query.ids.size() > 1) return fail("give the id of one Slurm job");
  if (is_slurm_job) return job_of_slurm(id);
  auto by_pid = job_of_processes(query.ids);
  if (query.is_pid || query.ids.size() > 1) return by_pid;
  auto by_slurm = job_of_slurm(id);
  if (by_pid && by_slurm)
    return fail(id + " is both a PID and the id of a Slurm job", "add --pid or --job");
  if (by_pid || by_slurm) return by_pid ? by_pid : by_slurm;
  if (by_pid.error().code != ESRCH) return by_pid;
  if (by_slurm.error().code != ESRCH) return by_slurm;
  return fail(fmt::format("no running process and no Slurm job on this node has the id {}", id),
              by_pid.error().fix.empty() ? "it has ended" : by_pid.error().fix);
}

Result<std::vector<ProcessState>> list_processes(WatchOptions watch, bool all_jobs) {
  watch.except.insert(getpid());
  watch.warns_of_access = false;
  auto sampler = Sampler::open(
      {.watch = std::move(watch), .source = SourceChoice::procfs, .all_jobs = all_jobs});
  if (!sampler) return tl::unexpected(sampler.error());
  LiveSource source(std::move(*sampler));
  Monitor monitor(source);
  return monitor.try_step().map([&] { return monitor.state()->processes; });
}

std::vector<ProcessState> workload_of(int32_t pid, std::vector<ProcessState> listed) {
  const auto own = std::ranges::find(listed, pid, [](auto& p) { return p.sample.key.pid; });
  if (own == listed.end()) return {};
  const Workload workload = own->identity.workload;
  std::erase_if(listed, [&](const ProcessState& p) { return p.identity.workload != workload; });
  return listed;
}

std::vector<int32_t> pids_of(const std::vector<ProcessState>& processes) {
  std::vector<int32_t> pids(processes.size());
  std::ranges::transform(processes, pids.begin(), [](auto& p) { return p.sample.key.pid; });
  return pids;
}

}  // namespace oomcast
