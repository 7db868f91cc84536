#include "agent/cli/job_flags.h"

#include <algorithm>
#include <csignal>
#include <cstring>

#include "agent/base/text.h"
#include "agent/cli/notify_flags.h"
#include "agent/launch/output_names.h"

namespace oomcast {
namespace {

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

}  // namespace

std::vector<Flag> with_job_flags(std::vector<Flag> flags, JobOptions& o) {
  flags.insert(
      flags.end(),
      {text_flag("--record", "FILE", o.record,
                 "Append every sample to this file, for report and replay"),
       size_flag("--record-limit", o.record_limit,
                 "Drop old samples to keep the recording under this size"),
       text_flag("--summary", "FILE", o.summary, "Write the summary as JSON too"),
       switch_flag("--stacks", o.stacks, "Name the Python lines that grow; needs root"),
       text_flag("--folded", "FILE", o.folded, "As --stacks, and write them for flame-graph tools"),
       signal_flag(o.save.signal),
       text_flag("--save-command", "COMMAND", o.save.command,
                 "Run this shell command ahead of a kill"),
       duration_flag("--save-before", o.save.before, "1s", "30d",
                     "How far ahead of the earliest kill"),
       duration_flag("--interval", o.interval, "10ms", "1h", "Time between samples"),
       choice_flag("--source", {"auto", "ebpf", "procfs"}, o.source,
                   "auto is eBPF where that is allowed, else procfs"),
       switch_flag("--quiet", o.quiet, "Print no forecasts and no summary")});
  return with_notify_flags(std::move(flags), o.webhook);
}

void begin_job_command(JobOptions& options) {
  log::sign_lines_with(short_host_name());
  if (const auto read = notify_url_from_environment(options.webhook.url); !read)
    log::warning(read.error().line() + "; oomcast goes on with no webhook");
  if (options.record_limit > 0 && options.record.empty())
    log::warning("--record-limit has no effect without --record");
}

}  // namespace oomcast
