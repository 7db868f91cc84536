// Parses the command line and runs the subcommand.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "agent/base/log.h"
#include "agent/cli/flags/config_file.h"

namespace oomcast {
namespace {

constexpr int kFailed = 1;

constexpr const char* kExamples = R"(Examples:
  oomcast run -- torchrun train.py       watch one job; needs no root
  oomcast watch 4312                     watch one that is running already
  oomcast top                            see what is running now
  oomcast jobs                           see what finished jobs used
  oomcast report job.oomcast             make a page from a recording
  oomcast forecast log.csv --limit 64G   judge a job from its logged memory
  sudo oomcast agent                     watch every job on this node

`oomcast COMMAND --help` lists a command's flags.)";

int print_error(const Error& error, int status) {
  log::notice(error.line());
  return status;
}

void add_flag(CLI::App& app, const Flag& flag, std::set<std::string>& given) {
  const auto take = [&flag, &given](const std::string& text) {
    given.insert(flag.name);
    // The library puts the flag's name in front.
    if (const Result<> taken = flag.take(text); !taken)
      throw CLI::ValidationError(taken.error().line());
  };
  CLI::Option* option = nullptr;
  if (flag.value.empty()) {
    option = app.add_flag_callback(
        flag.name, [=] { take("true"); }, flag.help);
  } else {
    const std::string names =
        flag.short_name.empty() ? flag.name : flag.short_name + "," + flag.name;
    option = app.add_option(names, flag.help)->each(take);
    option->type_name(flag.value)->default_str(flag.initial);
  }
  if (flag.repeats) option->take_all()->allow_extra_args(flag.is_argument());
  if (flag.is_argument()) option->required()->type_name("");
  if (!flag.excludes.empty()) option->excludes(flag.excludes);
}

}  // namespace

int parse_and_run(const std::vector<Subcommand>& commands, std::vector<std::string> words) {
  CLI::App app("Tells you when a training job will be OOM-killed, why, and what to change.",
               "oomcast");
  app.set_version_flag("--version", "oomcast " OOMCAST_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(38);
  std::string config;
  const Flag config_flag = config_file_flag(config);
  std::set<std::string> given;
  for (const Subcommand& command : commands) {
    CLI::App& parser = *app.add_subcommand(command.name, command.summary)->footer(command.notes);
    if (command.reads_config) add_flag(parser, config_flag, given);
    for (const Flag& flag : command.flags) add_flag(parser, flag, given);
  }
  app.footer(kExamples);

  // The words after `--` are the wrapped command's, so they are not given to the parser.
  const auto chosen = std::ranges::find(commands, words.empty() ? "" : words[0], &Subcommand::name);
  const bool wraps = chosen != commands.end() && chosen->wraps_command;
  const auto dashes = wraps ? std::ranges::find(words, "--") : words.end();
  const std::vector<std::string> wrapped(dashes + (dashes == words.end() ? 0 : 1), words.end());
  const std::string see_help =
      fmt::format("{}see `oomcast {}--help`",
                  wraps && wrapped.empty() ? "put -- before the command to run; " : "",
                  chosen == commands.end() ? "" : chosen->name + " ");
  try {
    app.parse(std::vector(std::reverse_iterator(dashes), words.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ValidationError& error) {
    return print_error({error.what()}, kBadUsage);
  } catch (const CLI::ParseError& error) {
    // After a mistyped flag, the message would quote the secret URL of a webhook.
    const std::regex url_path(R"((https?://[^/ ]*)/\S*)");
    return print_error({std::regex_replace(error.what(), url_path, "$1/..."), see_help}, kBadUsage);
  }
  if (chosen == commands.end() || (wraps && wrapped.empty())) {
    return print_error({"no command given", see_help}, kBadUsage);
  }
  if (!config.empty()) {
    if (const auto applied = apply_config(config, *chosen, given); !applied) {
      return print_error(applied.error(), kBadUsage);
    }
  }
  const Result<int> status = chosen->run(wrapped);
  return status ? *status : print_error(status.error(), kFailed);
}

}  // namespace oomcast
