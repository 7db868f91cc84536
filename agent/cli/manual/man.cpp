// `oomcast man`: the man page, made from the subcommands' own data.
#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <ctime>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/cli/commands.h"
#include "agent/cli/flags/config_file.h"

namespace oomcast {
namespace {

constexpr const char* kManNotes = R"(Examples:
  oomcast man | man -l -
  oomcast man > ~/.local/share/man/man1/oomcast.1)";

constexpr const char* kName = R"(.nh
.ad l
.SH NAME
oomcast \- tell when a training job will be OOM-killed, why, and what to change
.SH SYNOPSIS
)";

constexpr const char* kDescription = R"(.B oomcast
.RI [ COMMAND ]
.B \-\-help
.br
.B oomcast \-\-version
.SH DESCRIPTION
The kernel kills a process when a memory limit cannot be met by reclaim.
.B oomcast
follows the unreclaimable memory under each limit that holds a PyTorch job:
its cgroups, the host and
.IR /dev/shm .
It forecasts when each runs out and which process will die,
names the cause of the growth, and gives a remedy.
Jobs need no changes.
It forecasts host memory, not GPU memory.
.SH COMMANDS
)";

constexpr const char* kExitStatus = R"(.SH EXIT STATUS
.TP
.B 0
Success.
.TP
.B 1
A failure.
One line on standard error gives the cause and the fix.
.TP
.B 2
A bad flag, argument or config file.
)";

constexpr const char* kClosing = R"(.SH ENVIRONMENT
.TP
.B OOMCAST_NOTIFY
The URL of a webhook for
.BR run ,
.B watch
and
.BR agent ,
unless a flag gives one.
.TP
.B NO_COLOR
If set and not empty, there is no colour.
.TP
.B TERM
If unset or
.BR dumb ,
.B top
prints plain text.
.TP
.B COLUMNS
The width of what
.B top
prints to a pipe or a file; 80 if unset.
.TP
.BR LC_ALL ", " LC_CTYPE ", " LANG
Unless the locale is UTF-8,
.B top
draws in ASCII.
.TP
.BR KUBERNETES_SERVICE_HOST ", " KUBERNETES_SERVICE_PORT
The agent's API server, unless a flag names another.
.TP
.BR SLURM_JOB_ID ", " SLURM_PROCID ", " SLURM_STEP_NUM_TASKS
Tell apart the files that
.B run
writes for the tasks of a job.
.TP
.B SOURCE_DATE_EPOCH
The date of this page; today if unset.
.SH FILES
.TP
.I /etc/oomcast.toml
The config file that the packaged service gives to the agent.
.TP
.I /var/lib/oomcast/kills/
The agent's kill reports, one JSON file each.
.TP
.I /var/lib/oomcast/jobs.state
The finished jobs that
.B jobs
lists.
.TP
.I /var/lib/oomcast/analysis.state
The agent's history, which carries forecasts over a restart.
.TP
.I /sys/fs/cgroup
Where limits and their use are read.
.TP
.I /sys/kernel/btf/vmlinux
The kernel's type information, which the eBPF probes need.
.SH EXAMPLES
)";

constexpr const char* kSeeAlso = R"(.SH SEE ALSO
.BR proc (5),
.BR cgroups (7)
.PP
The forecast, the metrics and the JSON API are described in
.IR share/doc/oomcast ,
under the prefix that oomcast is installed in.
)";

// Text that roff prints as it is, so that commands can be copied from the page.
std::string literal(std::string_view text) {
  constexpr std::string_view kSpecial = "\\-'`\"~^";
  constexpr std::array kEscapes{"\\e", "\\-", "\\(aq", "\\(ga", "\\(dq", "\\(ti", "\\(ha"};
  std::string out = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    const size_t at = kSpecial.find(c);
    out += at == std::string_view::npos ? std::string(1, c) : kEscapes.at(at);
  }
  return out;
}

// Wraps the text into short roff lines, and sets text between backticks in bold.
std::string prose(std::string_view text) {
  constexpr size_t kLongestLine = 76;
  std::string out;
  size_t line_start = 0;
  bool bold = false;
  for (const std::string_view word : split(text, ' ')) {
    std::string marked = literal(word);
    for (size_t at = 0; (at = marked.find("\\(ga")) != std::string::npos; bold = !bold) {
      marked.replace(at, 4, bold ? "\\fR" : "\\fB");
    }
    if (!out.empty()) {
      const bool full = out.size() - line_start + marked.size() > kLongestLine;
      out += full || out.back() == '.' ? '\n' : ' ';
      if (out.back() == '\n') line_start = out.size();
    }
    out += marked;
  }
  return out + (bold ? "\\fR\n" : "\n");
}

// Indented lines keep their layout; the others are filled.
std::string paragraphs(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const bool laid_out = text.starts_with(' ');
    std::string block;
    while (!text.empty() && text[0] != '\n' && text.starts_with(' ') == laid_out) {
      const std::string_view line = text.substr(0, text.find('\n'));
      block += laid_out ? literal(line) + "\n" : std::string(line) + " ";
      text.remove_prefix(std::min(line.size() + 1, text.size()));
    }
    if (text.starts_with('\n')) text.remove_prefix(1);
    if (!block.empty()) out += ".PP\n" + (laid_out ? ".EX\n" + block + ".EE\n" : prose(block));
  }
  return out;
}

std::string synopsis(const Subcommand& command) {
  std::string arguments;
  bool has_flags = command.reads_config;
  for (const Flag& flag : command.flags) {
    has_flags = has_flags || !flag.is_argument();
    if (flag.is_argument()) arguments += ".I " + literal(flag.name) + "\n";
  }
  return fmt::format(".B oomcast {}\n{}{}{}.br\n", command.name, has_flags ? ".RI [ FLAGS ]\n" : "",
                     arguments, command.wraps_command ? ".B \\-\\-\n.IR CMD ...\n" : "");
}

std::string entry(const Flag& flag) {
  std::string head = "\\fI" + literal(flag.name) + "\\fR";
  if (!flag.is_argument()) {
    head = "\\fB" + literal(flag.name) + "\\fR";
    if (!flag.value.empty()) head += " \\fI" + literal(flag.value) + "\\fR";
  }
  std::string text = flag.help + ".";
  if (!flag.initial.empty()) text += " The default is `" + flag.initial + "`.";
  if (!flag.excludes.empty()) text += " Not with `" + flag.excludes + "`.";
  return ".TP\n" + head + "\n" + prose(text);
}

std::string page_date() {
  const char* given = std::getenv("SOURCE_DATE_EPOCH");
  const int64_t seconds = parse_number<uint32_t>(given != nullptr ? given : "")
                              .value_or(static_cast<uint32_t>(std::time(nullptr)));
  return format_rfc3339(seconds * 1'000'000'000).substr(0, 10);
}

std::string man_page(const std::vector<Subcommand>& commands) {
  std::string synopses;
  std::string sections;
  std::string statuses;
  std::string examples;
  for (const Subcommand& command : commands) {
    synopses += synopsis(command);
    sections += ".SS oomcast " + command.name + "\n" + prose(command.summary + ".");
    for (const Flag& flag : command.flags) sections += entry(flag);
    if (std::string unused; command.reads_config) sections += entry(config_file_flag(unused));

    constexpr std::string_view kHeading = "Examples:\n";
    const std::string_view notes = command.notes;
    const size_t heading = notes.find(kHeading);
    sections += paragraphs(notes.substr(0, heading));
    if (heading != std::string_view::npos) {
      examples += (examples.empty() ? "" : ".PP\n") + prose(command.summary + ":") +
                  paragraphs(notes.substr(heading + kHeading.size()));
    }
    if (command.wraps_command) {
      statuses += ".PP\n" + prose("Once it has started its command, `oomcast " + command.name +
                                  "` ends as that command does.");
    }
  }
  return fmt::format(".TH OOMCAST 1 {} \"oomcast {}\" \"User Commands\"\n", page_date(),
                     OOMCAST_VERSION) +
         kName + synopses + kDescription + sections + kExitStatus + statuses + kClosing + examples +
         kSeeAlso;
}

}  // namespace

Subcommand man_command(const std::vector<Subcommand>& all) {
  return {.name = "man",
          .summary = "Print the man page, as roff",
          .notes = kManNotes,
          .run = [&all](auto) { return write_stdout(man_page(all)).map([] { return 0; }); }};
}

}  // namespace oomcast
