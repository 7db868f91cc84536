// Runs a command with its caller's streams, signals and exit status, and starts a watcher for it.
//
// The watcher is a process of its own, so a failure in it does not affect the command. The
// supervisor only passes signals on and waits; if it is killed, so is the command.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "agent/base/file.h"
#include "agent/model/job_summary.h"

namespace oomcast {

// What the watcher tells the supervisor to do.
enum class Sequel : uint8_t {
  start,  // before its first start: the watcher is ready
  exit,
  exit_for_restart,  // with kRestartStatus, whatever the command's own status
  restart
};

// The watcher's end of its socket to the supervisor.
class SupervisorLink {
 public:
  SupervisorLink(Fd socket, Fd memory_socket, int32_t supervisor_pid, int32_t witness_pid,
                 std::vector<int> inherited)
      : supervisor(supervisor_pid),
        witness(witness_pid),
        socket_(std::move(socket)),
        memory_socket_(std::move(memory_socket)),
        inherited_(std::move(inherited)) {}

  // Closes the descriptors that are the command's, lets it start, and returns its PID once it has.
  // That is 0 if the supervisor is killed before it can tell, and empty if it has gone already.
  [[nodiscard]] std::optional<int32_t> start_command() const;

  // Readable once the command has ended or has been started again, or the supervisor has gone.
  [[nodiscard]] int fd() const { return socket_.get(); }

  // Empty if the supervisor has gone. Each one must be answered.
  [[nodiscard]] std::optional<Ending> ending() const;
  void answer(Sequel sequel) const;

  // After an answer that restarts it, the command's new PID, or 0 if it has not been started.
  [[nodiscard]] int32_t next_command() const;

  // /proc/PID/mem of one of the job's processes. Invalid on failure, with errno set.
  [[nodiscard]] Fd open_memory(int32_t pid) const;

  int32_t supervisor;
  int32_t witness;  // the supervisor's other child that is not part of the job

 private:
  Fd socket_;
  Fd memory_socket_;
  std::vector<int> inherited_;
};

struct Supervision {
  std::function<void(const SupervisorLink&)> watch;  // runs in the watcher
  std::function<void()> before_exec;                 // runs in the command's process
  int most_restarts = 0;
};

// Becomes the command. It returns only if that fails.
Error execute(std::span<const std::string> command);

// Returns with all signals blocked.
Result<Ending> supervise(std::span<const std::string> command, const Supervision& with);

// Raises the signal that ended the command, or returns the command's exit status.
int exit_like_command(const Ending& ending);

}  // namespace oomcast
