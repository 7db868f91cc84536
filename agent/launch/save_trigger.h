// Tells a job to save, once for each alarm, when the kill may come within the lead time.
#pragma once

#include <chrono>
#include <csignal>
#include <optional>
#include <set>

#include "agent/model/state.h"

namespace oomcast {

struct SaveOptions {
  int signal = 0;
  std::string command;
  std::chrono::nanoseconds before = std::chrono::minutes(5);
};

// How the tasks of a Slurm step ask each other to save. Slurm sends a signal to every process of
// the step, so it must be one that does nothing by default.
inline constexpr int kSaveRequestSignal = SIGURG;

class SaveTrigger {
 public:
  explicit SaveTrigger(SaveOptions options) : options_(std::move(options)) {}

  // `own` are the processes of this task. With `tells_step`, it also asks the other nodes to save.
  // `at_once` acts whatever the forecast of `limit`. Returns how the job has been told just now.
  std::vector<std::string> consider(int64_t time_ns, const DomainState& limit, bool at_once,
                                    const std::vector<ProcessState>& own, bool tells_step);

 private:
  struct Request {
    std::set<ProcessKey> signalled;
    std::set<ProcessKey> without_handler;  // already named in a warning
    int64_t stands_until_ns =
        0;  // even with no alarm, so that this node's own request is not taken for another
    bool acted = false;  // on an alarm of this node
  };

  void send_signals(const std::vector<const ProcessState*>& targets, const std::string& reason,
                    Request& request);
  void tell_step();
  void reap_children();
  void start_command(const std::vector<const ProcessState*>& targets, const DomainState& domain,
                     double seconds);

  SaveOptions options_;
  std::vector<std::string> told_;
  pid_t scancel_ = 0;               // while it runs
  std::optional<Request> request_;  // made during the present alarm
};

}  // namespace oomcast
