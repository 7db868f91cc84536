#include "agent/net/curl_program.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "agent/base/file.h"
#include "agent/base/text.h"

namespace oomcast {
namespace {

std::string config_line(std::string_view option, std::string_view value) {
  std::string line = std::string(option) + " = \"";
  for (const char c : value) {
    if (c == '"' || c == '\\') line += '\\';
    line += c;
  }
  return line + "\"\n";
}

// The URL goes through standard input, because every user of the node can read a command line.
std::string config_for(const HttpRequest& request) {
  return "silent\ngloboff\n" + config_line("url", request.url) +
         config_line("data-binary", request.json) +
         config_line("header", "Content-Type: application/json") +
         config_line("user-agent", "oomcast") + config_line("output", "/dev/null") +
         config_line("dump-header", "-") +
         config_line("max-time", std::to_string(request.timeout.count() / 1000)) +
         (request.ca_file.empty() ? "" : config_line("cacert", request.ca_file)) +
         (request.allows_proxy ? "" : config_line("noproxy", "*"));
}

// A proxy's headers come first, so the last status counts.
HttpReply reply_from(const std::string& headers) {
  HttpReply reply;
  for (const std::string_view line : split(headers, '\n')) {
    const auto words = split(trim(line), ' ');
    if (words.size() < 2) continue;
    if (words[0].starts_with("HTTP/")) reply = {.status = parse_number<long>(words[1]).value_or(0)};
    if (lower_case(words[0]) == "retry-after:")
      reply.retry_after = parse_number<uint32_t>(words[1]).value_or(0);
  }
  return reply;
}

}  // namespace

Result<HttpReply> post_with_curl_program(const HttpRequest& request) {
  constexpr size_t kLongestHeaders = size_t{64} << 10;
  const Fd config(memfd_create("curl", MFD_CLOEXEC));
  std::array ends{-1, -1};
  if (!write_all(config.get(), config_for(request)) || lseek(config.get(), 0, SEEK_SET) != 0 ||
      pipe2(ends.data(), O_CLOEXEC) != 0)
    return fail_errno("cannot run curl", errno);
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, config.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&streams, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&streams, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  std::array<std::string, 3> words{"curl", "-qK", "-"};
  std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  pid_t curl = 0;
  const int code = posix_spawnp(&curl, "curl", &streams, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&streams);
  close(ends[1]);
  const std::string headers = read_all(Fd(ends[0]).get(), kLongestHeaders).value_or("");
  if (code != 0) return fail_errno("cannot run curl", code, "this static build posts with it");
  int status = 0;
  waitpid(curl, &status, 0);
  if (status != 0) return fail(fmt::format("curl exited with status {}", WEXITSTATUS(status)));
  return reply_from(headers);
}

}  // namespace oomcast
