#include "agent/cli/reloader.h"

#include <csignal>
#include <filesystem>

#include "agent/base/log.h"

namespace oomcast {
namespace {

constexpr timespec kBetweenReadings{.tv_sec = 30};

sigset_t hang_up() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGHUP);
  return signals;
}

}  // namespace

Flag SecretFiles::noting(Flag flag) {
  flag.take = [this, name = flag.name, take = flag.take](const std::string& path) {
    std::error_code ignored;
    if (!std::filesystem::is_other(path, ignored)) readers_[name] = [=] { return take(path); };
    return take(path);
  };
  return flag;
}

Result<> SecretFiles::read_again() const {
  for (const auto& [flag, read] : readers_) {
    if (const auto taken = read(); !taken) return fail_in(flag, taken.error());
  }
  return {};
}

void Reloader::hold_signal() {
  const sigset_t signals = hang_up();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

Reloader::~Reloader() {
  thread_.request_stop();
  pthread_kill(thread_.native_handle(), SIGHUP);
}

void Reloader::run(const std::stop_token& stop) {
  const sigset_t signals = hang_up();
  log::Recurring problems;
  while (true) {
    const bool is_asked = sigtimedwait(&signals, nullptr, &kBetweenReadings) == SIGHUP;
    if (stop.stop_requested()) return;
    if (is_asked) problems = {};
    const Result<> loaded = reload_();
    if (!problems.check(loaded ? loaded
                               : fail_in("the secrets stay as they were", loaded.error()))) {
      ++failures_;
    } else if (is_asked) {
      log::info("the secrets were read again");
    }
  }
}

}  // namespace oomcast
