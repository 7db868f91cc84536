// The list of commands. This is the only file that is compiled differently for oomcast-static.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "agent/cli/commands.h"
#include "agent/net/curl_program.h"

namespace oomcast {
namespace {

// So that no other file gets the number of a closed standard stream. Using the stream still fails,
// and a command that `run` starts finds it closed.
void reserve_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0)
      open("/dev/null", (stream == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
  }
}

// Every user of the node can read a command line, and whoever has a webhook's URL can post to it.
void hide_webhook_url(std::span<char*> arguments) {
  constexpr std::string_view kJoined = "--notify=";
  bool is_url = false;
  for (char* argument : arguments) {
    const std::string_view word = argument;
    if (word == "--") return;
    if (is_url || word.starts_with(kJoined))
      std::fill(argument + (is_url ? 0 : kJoined.size()), argument + word.size(), '*');
    is_url = word == "--notify";
  }
}

#ifdef OOMCAST_WITHOUT_HTTP
Subcommand agent() {
  return {.name = "agent", .summary = "Not in this static build", .run = [](auto) -> Result<int> {
            return fail("this static build has no agent",
                        "use `oomcast run`, or the ordinary build");
          }};
}

Result<HttpReply> http_client(const HttpRequest& /*request*/) {
  return fail("this static build cannot reach an agent", "use --standalone, or the ordinary build");
}

constexpr auto webhook_client = post_with_curl_program;
#else
constexpr auto agent = agent_command;
constexpr auto http_client = fetch;
constexpr auto webhook_client = fetch;
#endif

}  // namespace
}  // namespace oomcast

int main(int argc, char** argv) try {
  using namespace oomcast;
  reserve_closed_streams();
  std::vector<Subcommand> all;  // in the order of the help
  all = {run_command(webhook_client),
         watch_command(webhook_client),
         agent(),
         top_command(http_client),
         jobs_command(http_client),
         blame_command(),
         report_command(),
         forecast_command(),
         replay_command(),
         doctor_command(),
         completion_command(all),
         man_command(all)};
  const std::vector<std::string> arguments(argv + std::min(argc, 1), argv + argc);
  hide_webhook_url({argv, argv + argc});
  return parse_and_run(all, arguments);
} catch (const std::exception& error) {
  std::fprintf(stderr, "oomcast: %s\n", error.what());
  return EXIT_FAILURE;
}
