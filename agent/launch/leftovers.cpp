#include "agent/launch/leftovers.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

#include "agent/base/file.h"
#include "agent/base/log.h"
#include "agent/base/text.h"

namespace oomcast {

bool Leftovers::have_gone() {
  constexpr std::chrono::seconds kUntilTerm(20);
  constexpr std::chrono::seconds kUntilKill(30);
  const auto waited = std::chrono::steady_clock::now() - since_;
  const std::string children = read_or_empty(fmt::format("/proc/self/task/{}/children", getpid()));
  bool gone = true;
  for (const std::string_view word : split(children, ' ')) {
    const pid_t pid = parse_number<pid_t>(word).value_or(0);
    if (pid <= 0 || helpers_.contains(pid)) continue;
    if (waited > kUntilTerm && told_.insert(pid).second) {
      log::write_rows(fmt::format("pid {} has outlived the command by {} s, so it is ended", pid,
                                  kUntilTerm.count()));
      kill(pid, SIGTERM);
    }
    // Another user's process cannot be ended, and is not waited for for ever.
    if (waited <= kUntilKill || kill(pid, SIGKILL) == 0) gone = false;
  }
  return gone;
}

}  // namespace oomcast
