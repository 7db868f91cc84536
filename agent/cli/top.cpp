#include "agent/top/top.h"

#include "agent/cli/commands.h"

namespace oomcast {
namespace {

constexpr const char* kTopNotes =
    R"(It uses the agent at 127.0.0.1:9787 if one answers, and else samples by itself.
The agent shows root every job, and other users their own.
Into a pipe or on a dumb terminal it prints once.

Keys:
  j, k, arrows, space, b, g, G    scroll
  w                               fold or unfold the workers
  a                               hide or show causes and remedies
  q                               quit

Examples:
  oomcast top
  oomcast top --agent node7:9787 --token-file token --filter train.py
  oomcast top --json | jq '.domains[].forecast')";

}  // namespace

Flag agent_flag(std::string& url) {
  return {"--agent", "URL", "The agent to read, as a URL or HOST:PORT",
          [&url](const std::string& text) {
            return agent_url(text).map([&](const std::string& whole) { url = whole; });
          }};
}

Flag agent_token_flag(std::string& token) {
  return token_file_flag(token, "Send the token in this file to the agent");
}

Flag agent_authority_flag(std::string& ca_file) {
  return text_flag("--ca-file", "FILE", ca_file,
                   "Trust this authority for an agent at an https URL");
}

Subcommand top_command(HttpClient http_client) {
  static TopOptions o{.http_client = http_client};
  return {
      .name = "top",
      .summary = "Show jobs, headroom, countdowns and causes, live",
      .notes = kTopNotes,
      .flags = {agent_flag(o.agent), agent_token_flag(o.access.token),
                agent_authority_flag(o.access.ca_file),
                excluding("--agent", switch_flag("--standalone", o.standalone,
                                                 "Sample this node, and ask no agent")),
                excluding("--agent",
                          regex_flag("--match", o.sampler.watch.match,
                                     "Standalone, and also watch processes whose comm matches")),
                text_flag("--filter", "TEXT", o.view.filter,
                          "Only workloads with this in their name, pod, job or cgroup"),
                duration_flag("--interval", o.interval, "50ms", "1h", "Time between updates"),
                switch_flag("--once", o.once, "Print everything once, as plain text"),
                excluding("--filter",
                          switch_flag("--json", o.json, "Print the status object on one line")),
                excluding("--once", switch_flag("--follow", o.follow,
                                                "Print text or JSON at each update, without end")),
                duration_flag("--sample-for", o.sample_for, "1s", "1d",
                              "Standalone: how long to sample before printing once")},
      .run = [](auto) { return run_top(o); }};
}

}  // namespace oomcast
