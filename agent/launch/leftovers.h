// The processes that a command has left behind, which must go before it is started again.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <set>

namespace oomcast {

// For the supervisor, which adopts every orphan of the command.
class Leftovers {
 public:
  // `helpers` are the supervisor's children that are no part of the job.
  explicit Leftovers(std::set<pid_t> helpers) : helpers_(std::move(helpers)) {}

  // Call until it is true, and reap children in between. Those that stay for long are sent SIGTERM,
  // and later SIGKILL.
  bool have_gone();

 private:
  std::set<pid_t> helpers_;
  std::set<pid_t> told_;
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
};

}  // namespace oomcast
