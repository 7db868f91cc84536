#include "agent/report/report.h"
#include "agent/cli/commands.h"
#include "agent/cli/curve_flags.h"

namespace oomcast {
namespace {

constexpr const char* kReportNotes =
    R"(The page needs no network, and holds process names and cgroup paths. With --limit, FILE is a
memory curve that another tool logged, as for `oomcast forecast`.

Examples:
  oomcast report job.oomcast
  oomcast report logs/ -o job.html
  oomcast report memory.csv --limit 64G
  curl localhost:9787/api/v1/kills | oomcast report /dev/stdin --output kills.html)";

}  // namespace

Subcommand report_command() {
  static ReportOptions o;
  return {
      .name = "report",
      .summary = "Make one HTML page from a recording, a kill report or a logged curve",
      .notes = kReportNotes,
      .flags = with_curve_flags(
          {text_flag("FILE", "FILE", o.file,
                     "A recording or a folder of them, kill reports, or a logged curve"),
           text_flag("--job", "ID", o.job,
                     "The Slurm job to show from a folder; by default the latest"),
           switch_flag("--every-sample", o.every_sample,
                       "Analyse all samples of a long recording, which can take minutes"),
           with_short_name(
               "-o", text_flag("--output", "FILE", o.output,
                               "The page, or - for standard output. By default, the input's name "
                               "with .html, in the current folder"))},
          o.curve),
      .run = [](auto) { return write_report_page(o).map([] { return 0; }); }};
}

}  // namespace oomcast
