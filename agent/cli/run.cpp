#include <fmt/core.h>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/cli/commands.h"
#include "agent/cli/job_flags.h"
#include "agent/launch/job_cgroup.h"
#include "agent/launch/job_status.h"
#include "agent/launch/watcher.h"
#include "agent/sources/cgroupfs/own_cgroup.h"

namespace oomcast {
namespace {

constexpr const char* kRunNotes = R"(Usage in full: oomcast run [FLAGS] -- COMMAND [ARGUMENT...]

The command's streams, signals and exit status pass through. No root is needed.
Sizes read as 512M, 64GB or 1.5Gi, all in powers of 1024. A FILE can be a folder,
or hold %h (host), %j (Slurm job), %t (task) and %p (PID).

Examples:
  oomcast run -- torchrun --nproc_per_node=8 train.py
  oomcast run --memory-limit 16G --record job.oomcast -- python train.py
  oomcast run --restart 20 -- python train.py
  srun oomcast run --record logs/ -- python train.py)";

// A shell's exit statuses for these two failures.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

Flag restart_flag(std::optional<int>& restarts) {
  const auto take = [&restarts](const std::string& text) -> Result<> {
    restarts = parse_number<int>(trim(text));
    if (restarts >= 0 && restarts <= 1'000'000) return {};
    return fail("'" + text + "' is not a number of restarts",
                "give a whole number from 0 to 1000000");
  };
  return {"--restart", "N", "Start the command again, up to N times, when it exits with 75", take};
}

Result<int> run_job(JobOptions& options, std::span<const std::string> command) {
  begin_job_command(options);
  std::unique_ptr<JobCgroup> limited;
  if (options.memory_limit > 0) {
    if (auto made = JobCgroup::make(options.memory_limit)) {
      limited = std::move(*made);
    } else {
      log::warning(
          fmt::format("--memory-limit is not enforced ({}); oomcast only forecasts against {}",
                      made.error().cause, format_bytes(static_cast<double>(options.memory_limit))));
    }
  }
  const std::string cgroup = limited ? limited->path() : own_cgroup();
  const auto enter = [&] {
    if (const auto entered = limited ? limited->enter() : Result<>(); !entered)
      log::warning("--memory-limit is not enforced: " + entered.error().cause);
  };
  const auto cannot_run = [](const Error& error) {
    log::notice(error.line());
    return error.code == ENOENT ? kNotFound : kCannotRun;
  };
  if (const auto own = Procfs().check_own_namespace(); !own) {
    log::warning(own.error().line() + ". The command runs unwatched" +
                 (options.restarts ? ", and only once" : ""));
    enter();
    return cannot_run(execute(command));
  }
  const Fd status = open_status_file();
  const auto watch = [&](const SupervisorLink& link) {
    watch_command_of_run(options, cgroup, limited != nullptr, status.get(), link);
  };
  const auto ending = supervise(command, {watch, enter, options.restarts.value_or(0)});
  limited.reset();
  return ending ? exit_like_command(*ending) : cannot_run(ending.error());
}

}  // namespace

Subcommand run_command(HttpClient webhook_client) {
  static JobOptions o{.webhook_client = webhook_client};
  return {.name = "run",
          .summary = "Run a command, warn before it is OOM-killed, and sum up its memory",
          .notes = kRunNotes,
          .flags = with_job_flags(
              {size_flag("--memory-limit", o.memory_limit,
                         "Enforce this limit if allowed, else only forecast against it"),
               restart_flag(o.restarts)},
              o),
          .run = [](auto command) { return run_job(o, command); },
          .wraps_command = true};
}

}  // namespace oomcast
