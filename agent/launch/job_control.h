// Keeps the terminal working for a command that starts a process group, as `timeout` does.
//
// A shell makes what it starts the leader of a group, so that setpgid(0, 0) changes nothing there.
// Under `run` the supervisor is that leader, and the call makes a second group, of which the shell
// knows nothing. The supervisor then treats the two groups as one.
#pragma once

#include <sys/types.h>

#include "agent/base/file.h"

namespace oomcast {

class JobControl {
 public:
  // SIGTTOU must be blocked.
  explicit JobControl(pid_t command);
  JobControl(const JobControl&) = delete;
  JobControl& operator=(const JobControl&) = delete;
  ~JobControl();

  // Whether the command leads a group that, without `run`, would be the supervisor's.
  [[nodiscard]] bool has_second_group() const;

  // Nothing tells of a new group, or of `fg` on a running job. While this is true, call
  // pass_terminal_on() every so often.
  [[nodiscard]] bool needs_polling() const { return static_cast<bool>(terminal_); }

  // If the shell has given the first group the terminal, gives it to the second and continues that.
  // `command_waits` says that the command was stopped for using it. Returns whether it did so.
  bool pass_terminal_on(bool command_waits = false);

  // The reverse, for a pager in the same pipeline that was stopped for using the terminal.
  bool take_terminal_back();

  // Ctrl-Z reaches only the group that has the terminal, so the rest of a pipeline is sent it.
  void share_suspension() const;

 private:
  [[nodiscard]] bool command_has_terminal() const;

  pid_t command_;
  Fd terminal_;  // open only if the supervisor leads its group
  bool pipeline_uses_terminal_ = false;
};

}  // namespace oomcast
