#include <fmt/core.h>

#include <cstdio>

#include "agent/analysis/analyzer.h"
#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/commands/commands.h"
#include "agent/storage/codec.h"
#include "agent/storage/recording.h"
#include "exporters/json.h"
#include "exporters/messages.h"

namespace oomcast {
namespace {

constexpr const char* kNotes = R"(Examples:
  oomcast replay node.oomcast
  oomcast replay --json node.oomcast | jq '.domains[].forecast'
  oomcast replay --kills node.oomcast)";

struct ReplayOptions {
  std::string file;
  bool json = false;
  bool kills = false;
};

class Printer {
 public:
  explicit Printer(const ReplayOptions& options) : options_(options) {}

  void print(const NodeState& state) {
    if (samples_++ == 0) first_unix_ns_ = state.unix_ns;
    last_unix_ns_ = state.unix_ns;
    for (const KillReport& report : state.new_reports) {
      // A group kill's report can come again with more victims, so each waits for the next.
      if (report.id != held_id_) release_report();
      held_id_ = report.id;
      if (options_.kills) held_report_ = kill_report_json(report);
    }
    if (options_.json) {
      fmt::print("{}\n", status_json(state));
    } else if (!options_.kills) {
      for (const Message& message : narrator_.tell(state)) {
        fmt::print("{} {}\n", format_rfc3339(state.unix_ns), message.text);
      }
    }
  }

  void finish() {
    release_report();
    if (options_.json || options_.kills) return;
    fmt::print("{} samples over {}, {} OOM event{}\n", samples_,
               format_duration(to_seconds(last_unix_ns_ - first_unix_ns_)), reports_,
               reports_ == 1 ? "" : "s");
  }

 private:
  void release_report() {
    if (held_id_.empty()) return;
    ++reports_;
    if (options_.kills) fmt::print("{}\n", held_report_);
  }

  const ReplayOptions& options_;
  Narrator narrator_;
  std::string held_id_;
  std::string held_report_;
  int64_t samples_ = 0;
  int64_t reports_ = 0;
  int64_t first_unix_ns_ = 0;
  int64_t last_unix_ns_ = 0;
};

Result<> replay(FrameReader& reader, Printer& printer) {
  Analyzer analyzer;
  while (true) {
    const auto read = read_entry(reader);
    if (!read) return tl::unexpected(read.error());
    const std::optional<RecordingEntry>& entry = *read;
    if (!entry) return {};
    if (const auto* snapshot = std::get_if<Snapshot>(&*entry)) {
      printer.print(analyzer.add(*snapshot));
      continue;
    }
    auto restored = decode<Analyzer>(std::get<RunStart>(*entry).state);
    if (!restored) return fail_in(reader.place() + ": damaged", restored.error());
    analyzer = std::move(*restored);
  }
}

Result<> run_replay(const ReplayOptions& options) {
  auto reader = FrameReader::open(options.file, kRecordingFormat);
  if (!reader) return tl::unexpected(reader.error());
  Printer printer(options);
  const auto done = replay(*reader, printer);
  printer.finish();
  if (std::fflush(stdout) != 0) return fail_errno("cannot write the output", errno);
  if (!done) return fail(done.error().cause, "the samples before it were replayed");
  if (reader->cut_off()) {
    fmt::print(stderr, "oomcast: {} is cut off after byte {}; every whole sample was replayed\n",
               printable(options.file), reader->whole_bytes());
  }
  return {};
}

}  // namespace

Subcommand replay_command() {
  const auto options = std::make_shared<ReplayOptions>();
  Flag kills = switch_flag("--kills", options->kills, "Print the kill reports, one a line");
  kills.excludes = "--json";
  return {
      .name = "replay",
      .summary = "Run the analysis again on a recording",
      .notes = kNotes,
      .flags = {text_flag("FILE", "FILE", options->file, "A file written by --record"),
                switch_flag("--json", options->json, "Print the status at each sample, one a line"),
                kills},
      .run = [options](auto) { return run_replay(*options).map([] { return 0; }); }};
}

}  // namespace oomcast
