#include "agent/report/input.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "agent/analysis/timeline/curve_summarizer.h"
#include "agent/analysis/timeline/recording_summarizer.h"
#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/monitor/curve_playback.h"
#include "exporters/json/read.h"

namespace oomcast {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestJson = size_t{256} << 20;

// Shows a count of samples on a terminal, because days of samples take minutes to analyse.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_) std::fputc('\n', stderr);
  }

  void count() {
    if (++samples_ % 5000 != 0 || isatty(STDERR_FILENO) == 0) return;
    fmt::print(stderr, "\roomcast: {} samples analysed", samples_);
    shown_ = true;
  }

 private:
  int64_t samples_ = 0;
  bool shown_ = false;
};

// Several formats of logged curves are JSON too.
Error with_curve_hint(Error error) {
  error.fix += error.fix.empty() ? "" : "; ";
  error.fix += "if it is a logged curve, add --limit SIZE";
  return error;
}

}  // namespace

bool is_recording(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) &&
         read_file(path, kRecordingFormat.magic.size()).value_or("") == kRecordingFormat.magic;
}

Result<Input> read_recording(const std::string& path, Samples samples,
                             const std::function<void(const NodeState&)>& on_state) {
  RecordingSummarizer summarizer;
  Progress progress;
  const auto played = play(
      path,
      [&](const NodeState& state) {
        summarizer.add(state);
        if (on_state) on_state(state);
        progress.count();
      },
      samples);
  if (!played) return tl::unexpected(played.error());
  if (const auto& kill = played->last_kill) summarizer.add_kill(*kill);
  const bool unfinished = played->unfinished && !played->last_kill;
  const bool whole = played->outcome && !played->cut_off && !played->unfinished;
  Input input{report::Contents(std::move(summarizer).finish(whole, played->job)), played->outcome};
  std::vector<std::string>& notes = input.contents.notes;
  if (!played->outcome) {
    // The page is shared with others, so the recording's path is left out.
    std::string_view cause = played->outcome.error().cause;
    if (cause.starts_with(path + ": ")) cause.remove_prefix(path.size() + 2);
    notes.push_back(
        fmt::format("The recording can be read only in part ({}). What came after, a "
                    "kill included, is unknown.",
                    cause));
  } else if (played->cut_off && input.contents.samples > 0) {
    notes.emplace_back(
        "The recording is cut off in the middle of a sample. Every whole one is used.");
  } else if (unfinished) {
    notes.emplace_back(
        "The recording stops before the command ended: it still runs, or oomcast was killed.");
  }
  if (played->history_lost)
    notes.emplace_back("Some saved history cannot be read, so the analysis starts afresh there.");
  if (played->samples_dropped) {
    notes.emplace_back(
        "The recording has gaps, where --record-limit dropped old samples or a write failed. A "
        "peak in them is unknown.");
  }
  if (played->skipped > 0) {
    notes.push_back(fmt::format(
        "This long recording was analysed at {} of its {} samples: all near each kill and each "
        "end, the peaks, and evenly between. Forecasts can differ from those given at the time; "
        "--every-sample uses all.",
        played->samples - played->skipped, played->samples));
  }
  return input;
}

Result<Input> read_logged_curve(const std::string& path, const curves::Options& options) {
  if (is_recording(path))
    return fail(path + " is a recording, which holds its own limits", "leave out --limit");
  const auto curve = curves::read_curve(path, options);
  if (!curve) return tl::unexpected(curve.error());
  RecordingSummarizer summarizer;
  Progress progress;
  TimedDomain last;
  CurveSummary summary = play_curve(*curve, {.state = [&](const NodeState& state) {
    summarizer.add(state);
    progress.count();
    last = {to_seconds(state.time_ns), state.domains.front()};
  }});
  Input input{report::Contents(
      with_curve(std::move(summarizer).finish(), std::move(summary), std::move(last)))};
  input.contents.notes = curve->origin.notes;
  return input;
}

Result<Input> read_input(const std::string& path, Samples samples) {
  if (is_recording(path)) return read_recording(path, samples);
  const auto text = read_file(path, kLargestJson);
  if (!text) return tl::unexpected(text.error());
  std::error_code ignored;
  const bool regular = fs::is_regular_file(path, ignored);
  if (regular && kRecordingFormat.magic.starts_with(*text)) return read_recording(path, samples);
  if (text->starts_with(kRecordingFormat.magic))
    return fail(path + ": a recording cannot be read from a pipe", "give the file's name");
  if (text->empty()) return fail(path + ": nothing came through");

  const std::string_view start =
      trim(std::string_view(*text).substr(text->starts_with("\xef\xbb\xbf") ? 3 : 0));
  if (!start.starts_with('{') && !start.starts_with('[')) {
    return fail(path + ": neither a recording nor a kill report",
                "give a file written by --record or the JSON of /api/v1/kills, or add --limit SIZE "
                "for a logged curve");
  }
  if (text->size() == kLargestJson) return fail(path + ": too large for kill reports");
  auto reports = json::read_kill_reports(*text);
  if (!reports) return fail_in(path, with_curve_hint(reports.error()));
  return Input{report::Contents(summarize_kills(std::move(*reports)))};
}

}  // namespace oomcast
