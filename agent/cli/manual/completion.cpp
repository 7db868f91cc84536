// `oomcast completion SHELL`: completion scripts, made from the subcommands' own data.
#include <fmt/format.h>

#include <array>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/cli/commands.h"
#include "agent/cli/flags/config_file.h"

namespace oomcast {
namespace {

constexpr const char* kCompletionNotes = R"(An installed oomcast needs none of this.

Examples:
  source <(oomcast completion bash)    # in ~/.bashrc
  source <(oomcast completion zsh)     # in ~/.zshrc, after compinit
  oomcast completion fish > ~/.config/fish/completions/oomcast.fish)";

constexpr const char* kHelp = "Print the help";
constexpr const char* kVersion = "Print the version";

// Bash splits --flag=value into three words, and leaves `=` as the word to complete.
constexpr const char* kBash = R"(# bash completion for oomcast, from `oomcast completion bash`
_oomcast_offer() {{
  mapfile -t COMPREPLY < <(compgen "$@" -- "$word")
}}

_oomcast_wrapped() {{
  local i
  for ((i = 2; i < COMP_CWORD; i++)); do
    [[ ${{COMP_WORDS[i]}} == -- ]] || continue
    if declare -F _comp_command_offset >/dev/null; then
      _comp_command_offset $((i + 1))
    elif declare -F _command_offset >/dev/null; then
      _command_offset $((i + 1))
    elif ((i + 1 == COMP_CWORD)); then
      compopt -o filenames
      _oomcast_offer -c
    else
      compopt -o default
    fi
    return 0
  done
  return 1
}}

_oomcast() {{
  local word=$2 flag=$3
  [[ $flag == = ]] && flag=${{COMP_WORDS[COMP_CWORD - 2]}}
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    if [[ $word == -* ]]; then _oomcast_offer -W '--help --version'; else _oomcast_offer -W {}; fi
    return 0
  fi
  case ${{COMP_WORDS[1]}} in
{}  esac
  return 0
}}

complete -F _oomcast oomcast
)";

constexpr const char* kZsh = R"(#compdef oomcast
# zsh completion for oomcast, from `oomcast completion zsh`
_oomcast() {{
  if ((CURRENT == 2)); then
    local -a offers=({}
    )
    [[ $PREFIX == -* ]] && offers=('--help:{}' '--version:{}')
    _describe command offers
    return
  fi
  local subcommand=$words[2]
  local curcontext=${{curcontext%:*:*}}:oomcast-$subcommand:
  shift words
  ((CURRENT--))
  local dashes=$words[(i)--]
  case $subcommand in
{}  esac
}}

if [[ $funcstack[1] == _oomcast ]]; then _oomcast "$@"; else compdef _oomcast oomcast; fi
)";

constexpr const char* kZshWrapped = R"(      if ((dashes < CURRENT)); then
        shift $dashes words
        ((CURRENT -= dashes))
        _normal
        return
      fi
)";

constexpr const char* kFish = R"(# fish completion for oomcast, from `oomcast completion fish`
function __oomcast_in
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"; and not contains -- -- $words
end

function __oomcast_wraps
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"; and contains -- -- $words
end

function __oomcast_wrapped
    set -l words (commandline -opc)
    set -e words[1..(contains -i -- -- $words)]
    set -l line (string escape -- $words) (commandline -ct)
    complete -C "$line"
end

complete -c oomcast -e
complete -c oomcast -f
)";

// With the flags that the parser adds.
std::vector<Flag> flags_of(const Subcommand& command) {
  static std::string unused;
  std::vector<Flag> flags = command.flags;
  if (command.reads_config) flags.push_back(config_file_flag(unused));
  flags.push_back({.name = "--help", .help = kHelp});
  return flags;
}

std::string choices_of(const Flag& flag) {
  return fmt::format("{}", fmt::join(flag.choices, " "));
}

std::string backslashed(std::string_view text, std::string_view special) {
  std::string out;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) out += '\\';
    out += c;
  }
  return out;
}

// For bash and zsh.
std::string in_quotes(std::string_view text) {
  std::string out = "'";
  for (const char c : text) out += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return out + "'";
}

std::string bash_action(const Flag& flag) {
  if (!flag.choices.empty()) return "_oomcast_offer -W " + in_quotes(choices_of(flag));
  if (flag.value == "FILE") return "compopt -o default";
  return flag.value == "DIR" ? "compopt -o dirnames" : ":";
}

std::string bash_case(const Subcommand& command) {
  std::string out = fmt::format("    {})\n", command.name);
  if (command.wraps_command) out += "      _oomcast_wrapped && return 0\n";
  out += "      case $flag in\n";
  std::string names = command.wraps_command ? "-- " : "";
  std::string argument;
  for (const Flag& flag : flags_of(command)) {
    if (flag.is_argument()) {
      argument = bash_action(flag);
      continue;
    }
    names += flag.name + " ";
    if (!flag.value.empty()) {
      out += fmt::format("        {}) {} ;;\n", flag.name, bash_action(flag));
    }
  }
  names.pop_back();
  std::string rest = "_oomcast_offer -W " + in_quotes(names);
  if (!argument.empty()) {
    rest = fmt::format("if [[ $word == -* ]]; then {}; else {}; fi", rest, argument);
  }
  return out + fmt::format("        *) {} ;;\n      esac\n      ;;\n", rest);
}

std::string bash_script(const std::vector<Subcommand>& commands) {
  std::string names;
  std::string cases;
  for (const Subcommand& command : commands) {
    names += (names.empty() ? "" : " ") + command.name;
    cases += bash_case(command);
  }
  return fmt::format(kBash, in_quotes(names), cases);
}

// A flag as _arguments takes it.
std::string zsh_spec(const Flag& flag, const std::vector<Flag>& all) {
  std::string action = flag.choices.empty() ? " " : "(" + choices_of(flag) + ")";
  if (flag.value == "FILE") action = "_files";
  if (flag.value == "DIR") action = "_files -/";
  std::string value = fmt::format(":{}:{}", backslashed(flag.value, ":"), action);
  if (flag.is_argument()) return value;
  std::vector<std::string> excluded;
  for (const Flag& other : all) {
    if (other.name == flag.excludes || other.excludes == flag.name) excluded.push_back(other.name);
  }
  return fmt::format("{}{}{}{}[{}]{}",
                     excluded.empty() ? "" : fmt::format("({})", fmt::join(excluded, " ")),
                     flag.repeats ? "*" : "", flag.name, flag.value.empty() ? "" : "=",
                     backslashed(flag.help, "[]\\"), flag.value.empty() ? "" : value);
}

std::string zsh_script(const std::vector<Subcommand>& commands) {
  std::string offers;
  std::string cases;
  for (const Subcommand& command : commands) {
    offers += "\n      " + in_quotes(command.name + ":" + command.summary);
    cases += fmt::format("    {})\n{}      _arguments", command.name,
                         command.wraps_command ? kZshWrapped : "");
    const std::vector<Flag> flags = flags_of(command);
    for (const Flag& flag : flags) cases += " \\\n        " + in_quotes(zsh_spec(flag, flags));
    if (command.wraps_command) cases += " \\\n        '--[The command to run follows]'";
    cases += "\n      ;;\n";
  }
  return fmt::format(kZsh, offers, kHelp, kVersion, cases);
}

std::string fish_action(const Flag& flag) {
  if (!flag.choices.empty()) return " -a '" + choices_of(flag) + "'";
  if (flag.value == "FILE") return " -F";
  return flag.value == "DIR" ? " -a '(__fish_complete_directories)'" : "";
}

std::string fish_script(const std::vector<Subcommand>& commands) {
  std::string out = kFish;
  const auto add = [&](const std::string& when, std::string_view what, std::string_view help) {
    out += fmt::format("complete -c oomcast -n '{}' {}{}\n", when, what,
                       help.empty() ? "" : " -d '" + backslashed(help, "'\\") + "'");
  };
  add("__oomcast_in", "-l help", kHelp);
  add("__oomcast_in", "-l version", kVersion);
  for (const Subcommand& command : commands) {
    add("__oomcast_in", "-a " + command.name, command.summary);
    const std::string inside = "__oomcast_in " + command.name;
    for (const Flag& flag : flags_of(command)) {
      if (flag.is_argument()) {
        if (const auto action = fish_action(flag); !action.empty()) add(inside, trim(action), "");
        continue;
      }
      const char* takes = flag.value.empty() ? "" : flag.value == "FILE" ? " -r" : " -x";
      add(inside, "-l " + flag.name.substr(2) + takes + fish_action(flag), flag.help);
    }
    if (command.wraps_command) {
      add("__oomcast_wraps " + command.name, "-a '(__oomcast_wrapped)'", "");
    }
  }
  return out;
}

}  // namespace

Subcommand completion_command(const std::vector<Subcommand>& all) {
  static size_t shell = 0;
  Flag which = choice_flag("SHELL", {"bash", "zsh", "fish"}, shell, "bash, zsh or fish");
  which.initial.clear();
  return {.name = "completion",
          .summary = "Print a shell's completion script",
          .notes = kCompletionNotes,
          .flags = {which},
          .run = [&all](auto) {
            constexpr std::array kScripts{bash_script, zsh_script, fish_script};
            return write_stdout(kScripts.at(shell)(all)).map([] { return 0; });
          }};
}

}  // namespace oomcast
