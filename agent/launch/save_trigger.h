// Tells a job to save, once for each alarm, when the kill may come within the lead time.
#pragma once

#include <chrono>
#include <csignal>
#include <optional>
#include <set>

#include "agent/launch/rescue_log.h"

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
  SaveTrigger(SaveOptions options, RescueLog& rescues)
      : options_(std::move(options)), rescues_(rescues) {}

  // `own` are the processes of this task. With `tells_step`, it also asks the other nodes to save.
  void consider(const NodeState& state, const std::vector<ProcessState>& own, bool tells_step);

 private:
  struct Request {
    std::set<ProcessKey> signalled;
    std::set<ProcessKey> without_handler;  // already named in a warning
    int64_t stands_until_ns =
        0;  // even with no alarm, so that this node's own request is not taken for another
    bool acted = false;  // on an alarm of this node
  };

  void send_signals(const std::vector<const ProcessState*>& targets, const std::string& reason,
                    Request& request) const;
  void tell_step();
  void reap_children();
  void start_command(const std::vector<const ProcessState*>& targets, const DomainState& domain,
                     double seconds) const;

  SaveOptions options_;
  RescueLog& rescues_;
  pid_t scancel_ = 0;               // while it runs
  std::optional<Request> request_;  // made during the present alarm
};

}  // namespace oomcast
