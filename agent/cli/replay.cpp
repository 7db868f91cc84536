#include <cstdio>

#include "agent/cli/commands.h"
#include "agent/monitor/playback.h"
#include "exporters/text/replay_printer.h"

namespace oomcast {
namespace {

constexpr const char* kReplayNotes = R"(Examples:
  oomcast replay node.oomcast
  oomcast replay --json node.oomcast | jq '.domains[].forecast'
  oomcast replay --kills node.oomcast)";

struct ReplayOptions {
  std::string file;
  bool json = false;
  bool kills = false;
};

Result<> run_replay(const ReplayOptions& options) {
  using enum ReplayPrinter::Form;
  ReplayPrinter printer(options.json ? statuses : options.kills ? kills : messages);
  const auto played = play(options.file, [&](const NodeState& state) { printer.print(state); });
  if (!played) return tl::unexpected(played.error());
  printer.finish(played->last_kill);
  if (std::fflush(stdout) != 0) return fail_errno("cannot write the output", errno);
  if (!played->outcome)
    return fail(played->outcome.error().cause, "the samples before it were replayed");
  for (const std::string& note : played->notes) log::notice(note);
  return {};
}

}  // namespace

Subcommand replay_command() {
  static ReplayOptions o;
  const Flag kills =
      excluding("--json", switch_flag("--kills", o.kills, "Print the kill reports, one a line"));
  return {.name = "replay",
          .summary = "Run the analysis again on a recording",
          .notes = kReplayNotes,
          .flags = {text_flag("FILE", "FILE", o.file, "A file written by --record"),
                    switch_flag("--json", o.json, "Print the status at each sample, one a line"),
                    kills},
          .run = [](auto) { return run_replay(o).map([] { return 0; }); }};
}

}  // namespace oomcast
