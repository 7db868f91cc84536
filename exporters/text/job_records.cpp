#include "exporters/text/job_records.h"

#include <fmt/core.h>

#include <limits>

#include "agent/base/text.h"
#include "exporters/terminal/table.h"
#include "exporters/text/causes.h"
#include "exporters/text/names.h"

namespace oomcast {
namespace {

std::string duration_of(const JobRecord& job) {
  return format_duration(to_seconds(job.ended_unix_ns - job.began_unix_ns));
}

std::string peak_of(const JobRecord& job) {
  return (job.peak_from_cgroup ? "" : "about ") + format_bytes(job.peak);
}

std::string verdict_of(const JobRecord& job) {
  return std::string(name_of(job.verdict)) +
         (job.killer ? " by " + std::string(killer_words(*job.killer)) : "");
}

}  // namespace

std::string next_time(const JobRecord& job) {
  const std::string ask = "ask for " + mem_text(job.ask_for.value_or(0), job.workload);
  const std::string held = format_bytes(std::max(job.peak, job.slurm_peak));
  const std::string unknown = "how much it needs is not known, but it is more than " + held;
  switch (job.sizing) {
    case Sizing::any_run:
      break;
    case Sizing::this_long:
      return ask + " for a run as long as this one" +
             (job.bytes_per_second > 0
                  ? "; it was still growing by " + format_rate(job.bytes_per_second)
                  : "");
    case Sizing::this_far:
      return ask + " for a run that gets as far as this one";
    case Sizing::time_limit:
      return ask + " to last until the job's time limit";
    case Sizing::no_end:
      return unknown +
             ". No end to the growth was seen; if it has none, more memory only buys time";
    case Sizing::over_node:
      return "unchanged, it needs more memory than this node has";
    case Sizing::crowded_out:
      return "the job itself held about " + held +
             "; run it where other processes cannot take that";
    case Sizing::more_shm:
      return "it needs more /dev/shm; how much more cannot be told from this run";
  }
  return job.ask_for ? ask : unknown;
}

std::string summary_row(std::string_view label, const std::string& text) {
  constexpr size_t kIndent = 15;
  return wrapped(fmt::format("  {:<{}}", label, kIndent - 2), printable(text), kIndent + 2);
}

std::string jobs_table(const std::vector<JobRecord>& jobs) {
  std::vector<terminal::Row> rows;
  for (const JobRecord& job : jobs) {
    std::string ended = format_rfc3339(job.ended_unix_ns).substr(0, 16);
    ended[10] = ' ';
    terminal::Row& row = rows.emplace_back();
    for (const std::string& cell :
         {workload_name(job.workload), job.user + job.owner, job.account, ended, duration_of(job),
          peak_of(job), job.limit > 0 ? bytes_text(job.limit) : "none",
          format_bytes(job.summed_rss), std::string(name_of(job.verdict)),
          job.verdict == JobVerdict::healthy ? "" : std::string(name_of(job.cause)),
          job.ask_for ? format_bytes(*job.ask_for) : "unknown"})
      row.emplace_back(cell);
  }
  const auto figure = [](const char* title) {
    return terminal::Column{.title = title, .align_right = true};
  };
  std::string text;
  for (const terminal::Line& line : terminal::tabulate({{"JOB"},
                                                        {"OWNER"},
                                                        {"ACCOUNT"},
                                                        {"ENDED (UTC)"},
                                                        figure("RAN"),
                                                        figure("PEAK"),
                                                        figure("LIMIT"),
                                                        figure("SUMMED RSS"),
                                                        {"VERDICT"},
                                                        {"CAUSE"},
                                                        figure("ASK FOR")},
                                                       rows, std::numeric_limits<int16_t>::max()))
    text += line.text(false) + "\n";
  return text;
}

std::string job_record_text(const JobRecord& job, std::string_view host) {
  std::string text = wrapped(
      "",
      printable(fmt::format("oomcast summary of {} on {}: {} after {}", workload_name(job.workload),
                            host, verdict_of(job), duration_of(job))),
      2);
  const auto row = [&](std::string_view label, const std::string& value) {
    text += summary_row(label, value);
  };
  row("Peak memory",
      peak_of(job) + (job.limit > 0 ? ", against a limit of " + bytes_text(job.limit) : ""));
  row("Summed RSS", format_bytes(job.summed_rss) + ", which counts a shared page in each process");
  if (job.verdict != JobVerdict::healthy) {
    row("Cause", cause_label(job.cause) +
                     (job.bytes_per_second > 0 ? ", " + format_rate(job.bytes_per_second) : ""));
  }
  if (!job.holder.empty()) row("Holder", job.holder);
  row("Next time", next_time(job));
  return text;
}

}  // namespace oomcast
