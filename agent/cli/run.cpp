#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/cli/commands.h"
#include "agent/cli/notify_flags.h"
#include "agent/launch/job_cgroup.h"
#include "agent/launch/job_status.h"
#include "agent/launch/output_names.h"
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

Flag signal_flag(int& signal) {
  const auto take = [&signal](const std::string& text) -> Result<> {
    std::string name = text;
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
    if (name.starts_with("SIG")) name.erase(0, 3);
    signal = parse_number<int>(name).value_or(0);
    for (int number = 1; number < SIGRTMIN; ++number) {
      const char* known = sigabbrev_np(number);
      if (known != nullptr && name == known) signal = number;
    }
    if (signal > 0 && signal <= SIGRTMAX && signal != SIGKILL && signal != SIGSTOP) return {};
    return fail("'" + text + "' is not a signal that a job can handle",
                "give a name such as USR1, or a number");
  };
  return {.name = "--save-signal",
          .value = "SIGNAL",
          .help = "Send this to the trainers that handle it, ahead of a kill",
          .take = take,
          .choices = {"USR1", "USR2", "TERM", "HUP", "INT"}};
}

Flag restart_flag(std::optional<int>& restarts) {
  const auto take = [&restarts](const std::string& text) -> Result<> {
    restarts = parse_number<int>(trim(text));
    if (restarts >= 0 && restarts <= 1'000'000) return {};
    return fail("'" + text + "' is not a number of restarts",
                "give a whole number from 0 to 1000000");
  };
  return {"--restart", "N", "Start the command again, up to N times, when it exits with 75", take};
}

Result<int> run_job(RunOptions& options, std::span<const std::string> command) {
  log::sign_lines_with(short_host_name());
  if (const auto read = notify_url_from_environment(options.webhook.url); !read)
    log::warning(read.error().line() + "; the command runs with no webhook");
  if (options.record_limit > 0 && options.record.empty())
    log::warning("--record-limit has no effect without --record");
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
    watch_job(options, cgroup, limited != nullptr, status.get(), link);
  };
  const auto ending = supervise(command, {watch, enter, options.restarts.value_or(0)});
  limited.reset();
  return ending ? exit_like_command(*ending) : cannot_run(ending.error());
}

}  // namespace

Subcommand run_command(HttpClient webhook_client) {
  static RunOptions o{.webhook_client = webhook_client};
  return {.name = "run",
          .summary = "Run a command, warn before it is OOM-killed, and sum up its memory",
          .notes = kRunNotes,
          .flags = with_notify_flags(
              {size_flag("--memory-limit", o.memory_limit,
                         "Enforce this limit if allowed, else only forecast against it"),
               text_flag("--record", "FILE", o.record,
                         "Append every sample to this file, for report and replay"),
               size_flag("--record-limit", o.record_limit,
                         "Drop old samples to keep the recording under this size"),
               text_flag("--summary", "FILE", o.summary, "Write the summary as JSON too"),
               switch_flag("--stacks", o.stacks, "Name the Python lines that grow; needs root"),
               text_flag("--folded", "FILE", o.folded,
                         "As --stacks, and write them for flame-graph tools"),
               signal_flag(o.save.signal),
               text_flag("--save-command", "COMMAND", o.save.command,
                         "Run this shell command ahead of a kill"),
               duration_flag("--save-before", o.save.before, "1s", "30d",
                             "How far ahead of the earliest kill"),
               restart_flag(o.restarts),
               duration_flag("--interval", o.interval, "10ms", "1h", "Time between samples"),
               choice_flag("--source", {"auto", "ebpf", "procfs"}, o.source,
                           "auto is eBPF where that is allowed, else procfs"),
               switch_flag("--quiet", o.quiet, "Print no forecasts and no summary")},
              o.webhook),
          .run = [](auto command) { return run_job(o, command); },
          .wraps_command = true};
}

}  // namespace oomcast
