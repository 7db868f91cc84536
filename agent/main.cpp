// The command line.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/commands/commands.h"
#include "agent/commands/config_file.h"
#include "exporters/http_server.h"

namespace oomcast {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

constexpr const char* kExamples = R"(Examples:
  sudo oomcast agent                     watch every PyTorch job on this node
  curl localhost:9787/api/v1/status      processes, limits, forecasts and causes
  oomcast replay run.oomcast             analyse a recording again

`oomcast COMMAND --help` lists a command's flags.)";

constexpr const char* kAgentExamples = R"(Durations read as 250ms, 5s, 10m or 2h.

Examples:
  sudo oomcast agent
  sudo oomcast agent --listen :9787 --record /var/tmp/node.oomcast
  sudo oomcast agent --match '^(java|ray::)'
  sudo oomcast agent --config /etc/oomcast.toml --interval 5s)";

constexpr const char* kReplayExamples = R"(Examples:
  oomcast replay node.oomcast
  oomcast replay --json node.oomcast | jq '.domains[].forecast'
  oomcast replay --kills node.oomcast)";

int complain(const Error& error, int status) {
  fmt::print(stderr, "oomcast: {}\n", printable(error.line()));
  return status;
}

// A flag whose text goes through `take`, which stores it or says what is wrong with it.
template <typename Take>
CLI::Option* add_flag_with(CLI::App& app, const std::string& name, const std::string& help,
                           Take take) {
  const auto checked = [=](const std::string& text) {
    if (const Result<> taken = take(text); !taken)
      throw CLI::ValidationError(name, taken.error().line());
  };
  return app.add_option_function<std::string>(name, checked, help);
}

void add_duration(CLI::App& app, const std::string& name, std::chrono::nanoseconds& value,
                  std::string_view least, std::string_view most, const std::string& help) {
  const auto take = [=, &value](const std::string& text) -> Result<> {
    const auto parsed = parse_duration(text);
    if (!parsed) return tl::unexpected(parsed.error());
    if (*parsed < *parse_duration(least) || *parsed > *parse_duration(most)) {
      return fail(text + " is out of range", fmt::format("choose from {} to {}", least, most));
    }
    value = *parsed;
    return {};
  };
  add_flag_with(app, name, help, take)
      ->type_name("DURATION")
      ->default_str(fmt::format("{}s", to_seconds(value.count())));
}

void add_count(CLI::App& app, const std::string& name, size_t& value, const std::string& help) {
  const auto take = [&value](const std::string& text) -> Result<> {
    const auto parsed = parse_number<size_t>(trim(text));
    if (!parsed || *parsed < 1 || *parsed > 4'000'000) {
      return fail("'" + text + "' is not a usable count", "give a whole number from 1 to 4000000");
    }
    value = *parsed;
    return {};
  };
  add_flag_with(app, name, help, take)->type_name("N")->default_str(std::to_string(value));
}

Result<> take_match(const std::string& text, WatchOptions& watch) {
  try {
    if (!text.empty()) watch.match.emplace(text);
    return {};
  } catch (const std::regex_error& error) {
    return fail(fmt::format("'{}' is not a regular expression ({})", text, error.what()),
                "put a backslash before any of .*+?()[]{}| that is meant literally");
  }
}

Result<> take_log_level(const std::string& text, log::Level& level) {
  constexpr std::array<std::string_view, 4> kNames{"debug", "info", "warning", "error"};
  const auto* found = std::ranges::find(kNames, text);
  if (found == kNames.end()) {
    return fail("'" + text + "' is not a level",
                fmt::format("choose from {}", fmt::join(kNames, ", ")));
  }
  level = static_cast<log::Level>(found - kNames.begin());
  return {};
}

std::string check_hook(const std::string& name) {
  const auto hooks = hook_names();
  if (std::ranges::any_of(hooks, [&](auto& hook) { return names_hook(name, hook); })) return {};
  return fmt::format("'{}' is not a hook; choose from {}", name, fmt::join(hooks, ", "));
}

CLI::App* add_agent(CLI::App& app, AgentOptions& options, std::string& config) {
  CLI::App& agent =
      *app.add_subcommand("agent", "Watch this node's PyTorch jobs and serve forecasts");
  agent.footer(kAgentExamples);
  agent.add_option("--config", config, "TOML file of flag = value lines; flags given here win")
      ->type_name("FILE");
  add_flag_with(agent, "--listen", "Where to serve metrics and the JSON API",
                [&](const std::string& text) {
                  return parse_endpoint(text).map([&](const auto&) { options.listen = text; });
                })
      ->type_name("HOST:PORT")
      ->default_str(options.listen);
  add_duration(agent, "--interval", options.interval, "10ms", "1h", "Time between samples");
  agent.add_option("--state-dir", options.state_dir, "Where kill reports and history are kept")
      ->type_name("DIR")
      ->capture_default_str();
  add_flag_with(agent, "--match", "Also watch processes whose comm matches, and their descendants",
                [&](const std::string& text) { return take_match(text, options.sampler.watch); })
      ->type_name("REGEX");
  agent.add_option("--record", options.record, "Append every sample to this file, for replay")
      ->type_name("FILE");
  add_duration(agent, "--keep-ended", options.keep_ended, "0s", "1d",
               "For how long an ended process keeps its series");
  add_count(agent, "--max-series", options.max_series, "Cap on the series in one scrape");
  add_count(agent, "--max-processes", options.sampler.watch.max_processes,
            "Cap on watched processes");
  add_count(agent, "--max-kill-reports", options.max_kill_reports, "Kill reports to keep");
  agent
      .add_option("--cgroup-root", options.sampler.cgroup_root,
                  "Where the host's /sys/fs/cgroup is mounted, if it is not found")
      ->type_name("DIR");
  agent
      .add_option("--disable-hook", options.sampler.disabled_hooks,
                  "Do without a kernel hook, such as sys_exit; can be repeated")
      ->type_name("HOOK")
      ->allow_extra_args(false)
      ->check(check_hook);
  add_flag_with(agent, "--log-level", "debug, info, warning or error",
                [&](const std::string& text) { return take_log_level(text, options.log_level); })
      ->type_name("LEVEL")
      ->default_str("info");
  return &agent;
}

void add_replay(CLI::App& app, ReplayOptions& options) {
  CLI::App& replay = *app.add_subcommand("replay", "Run the analysis again on a recording");
  replay.footer(kReplayExamples);
  replay.add_option("FILE", options.file, "A file written by --record")->required();
  CLI::Option* json =
      replay.add_flag("--json", options.json, "Print the status at each sample, one a line");
  replay.add_flag("--kills", options.kills, "Print the kill reports, one a line")->excludes(json);
}

// Gives each flag that was not on the command line its value from the file.
Result<> apply_config(const std::string& path, CLI::App& command) {
  const auto text = read_file(path);
  if (!text) return fail_in("--config", text.error(), "give the path of a readable file");
  const auto settings = parse_config(*text);
  if (!settings) return fail_in(path, settings.error());
  for (const Setting& setting : *settings) {
    const std::string place = fmt::format("{}: line {}", path, setting.line);
    CLI::Option* option = command.get_option_no_throw("--" + setting.name);
    if (option == nullptr || setting.name == "config" || setting.name == "help") {
      return fail(fmt::format("{}: unknown key '{}'", place, setting.name),
                  "the keys are the flags of `oomcast agent --help`");
    }
    if (option->count() > 0 || setting.values.empty()) continue;
    try {
      option->add_result(setting.values)->run_callback();
    } catch (const CLI::Error& error) {
      return fail(place + ": " + error.what());
    }
  }
  return {};
}

int run(int argc, char** argv) {
  CLI::App app("Tells you when a training job will be OOM-killed, why, and what to change.",
               "oomcast");
  app.set_version_flag("--version", "oomcast " OOMCAST_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(38);
  AgentOptions agent_options;
  std::string config;
  ReplayOptions replay_options;
  CLI::App* agent = add_agent(app, agent_options, config);
  add_replay(app, replay_options);
  app.footer(kExamples);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ValidationError& error) {
    return complain({error.what()}, kBadUsage);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    const std::string command = chosen.empty() ? "" : chosen.front()->get_name() + " ";
    return complain({error.what(), "see `oomcast " + command + "--help`"}, kBadUsage);
  }
  if (app.get_subcommands().empty()) {
    return complain({"no command given", "see `oomcast --help`"}, kBadUsage);
  }
  if (!config.empty()) {
    if (const auto applied = apply_config(config, *agent); !applied) {
      return complain(applied.error(), kBadUsage);
    }
  }
  const Result<> done = agent->parsed() ? run_agent(agent_options) : run_replay(replay_options);
  return done ? 0 : complain(done.error(), kFailed);
}

}  // namespace
}  // namespace oomcast

int main(int argc, char** argv) {
  try {
    return oomcast::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "oomcast: %s\n", error.what());
    return oomcast::kFailed;
  }
}
