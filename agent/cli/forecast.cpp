#include <cerrno>
#include <cstdio>

#include "agent/cli/commands.h"
#include "agent/cli/curve_flags.h"
#include "agent/monitor/curve_playback.h"
#include "exporters/json/curve.h"
#include "exporters/text/curve.h"

namespace oomcast {
namespace {

constexpr const char* kForecastNotes =
    R"(It needs --limit. It reads W&B's .wandb files and exports, TensorBoard event files, training
logs as text, CSV, JSON lines, Ray's progress.csv and result.json, MLflow metric files, mprof files
and the JSON of a Prometheus range query, of up to 5 million rows and 1 GiB of text. In a folder it
reads the latest log. The plainest file is CSV with the header seconds,bytes.

Examples:
  oomcast forecast wandb/ --limit 64G
  oomcast forecast train.log --limit 64G --series sum
  oomcast forecast memory.csv --limit 64G
  oomcast forecast progress.csv --limit 95%
  oomcast forecast log.csv --limit 16G --column rss --unit KiB --each)";

struct ForecastOptions {
  std::string file;
  bool each = false;
  bool json = false;
  curves::Options curve;
};

Result<> run_forecast(ForecastOptions options) {
  options.curve.in_file_order = options.each;
  const auto curve = curves::read_curve(options.file, options.curve);
  if (!curve) return tl::unexpected(curve.error());
  if (options.each) {
    play_curve(*curve, {.row = [](const CurvePoint& point, const Forecast& forecast) {
      std::puts(curve_row_json(point, forecast).c_str());
    }});
    for (const std::string& note : curve->origin.notes) log::notice(note);
  } else {
    const CurveSummary summary = play_curve(*curve, {});
    std::fputs((options.json ? curve_json(summary) + "\n" : curve_text(summary)).c_str(), stdout);
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    return fail_errno("cannot write the output", errno);
  return {};
}

}  // namespace

Subcommand forecast_command() {
  static ForecastOptions o;
  return {.name = "forecast",
          .summary = "Forecast from a memory curve that another tool logged",
          .notes = kForecastNotes,
          .flags = with_curve_flags(
              {text_flag("FILE", "FILE", o.file,
                         "The log, a folder that holds it, or - for standard input"),
               switch_flag("--json", o.json, "Print the answer as one JSON object"),
               switch_flag("--each", o.each,
                           "Print a JSON line for each row, from that row and earlier ones alone")},
              o.curve),
          .run = [](auto) -> Result<int> {
            if (o.curve.limit) return run_forecast(o).map([] { return 0; });
            log::notice("--limit is required; give the job's memory limit, such as 64G or 95%");
            return kBadUsage;
          }};
}

}  // namespace oomcast
