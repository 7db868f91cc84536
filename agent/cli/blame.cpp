#include "agent/base/text.h"
#include "agent/cli/commands.h"
#include "agent/monitor/blame_job.h"

namespace oomcast {
namespace {

constexpr const char* kBlameNotes =
    R"(The process is not stopped or changed. Its descendants are included. It is
sampled until the holder is known, for 10 s to 2 min. Ctrl-C ends the look early,
with its result. For CPython 3.10 to 3.14. Holders need no root for your own
processes; lines do.

Examples:
  oomcast blame 4312
  sudo oomcast blame 4312
  sudo oomcast blame 4312 --workload --duration 2m --folded growth.folded)";

Flag pid_flag(int32_t& pid) {
  const auto take = [&pid](const std::string& text) -> Result<> {
    pid = parse_number<int32_t>(text).value_or(0);
    if (pid <= 0) return fail("'" + text + "' is not a process id", "`oomcast top` lists them");
    return {};
  };
  return {"PID", "PID", "The process to look into", take};
}

}  // namespace

Subcommand blame_command() {
  static BlameOptions o;
  return {
      .name = "blame",
      .summary = "Name the Python objects and lines that a running job grows from",
      .notes = kBlameNotes,
      .flags = {pid_flag(o.pid),
                duration_flag("--duration", o.duration, "100ms", "1d",
                              "Sample for exactly this long"),
                switch_flag("--workload", o.workload, "Include every process of its PyTorch job"),
                switch_flag("--json", o.json, "Print JSON, with the stacks"),
                text_flag("--folded", "FILE", o.folded, "Write the stacks for flame-graph tools")},
      .run = [](auto) { return blame_job(o); }};
}

}  // namespace oomcast
