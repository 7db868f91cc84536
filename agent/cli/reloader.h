// Reads the agent's secret files again, at SIGHUP and at intervals, on a thread of its own.
#pragma once

#include <atomic>
#include <map>
#include <thread>

#include "agent/cli/flags/flags.h"

namespace oomcast {

// The files that flags have named.
class SecretFiles {
 public:
  // The flag, which also notes its file here. A pipe is not noted, since it can be read only once.
  Flag noting(Flag flag);

  // Gives each file to its flag again.
  [[nodiscard]] Result<> read_again() const;

 private:
  std::map<std::string, std::function<Result<>()>> readers_;  // by flag
};

class Reloader {
 public:
  // Call before any thread starts. SIGHUP then waits for a Reloader, and ends nothing.
  static void hold_signal();

  explicit Reloader(std::function<Result<>()> reload) : reload_(std::move(reload)) {}
  Reloader(const Reloader&) = delete;
  Reloader& operator=(const Reloader&) = delete;
  ~Reloader();

  [[nodiscard]] int64_t failures() const { return failures_; }

 private:
  void run(const std::stop_token& stop);

  const std::function<Result<>()> reload_;
  std::atomic<int64_t> failures_ = 0;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace oomcast
