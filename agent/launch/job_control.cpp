#include "agent/launch/job_control.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

namespace oomcast {

JobControl::JobControl(pid_t command)
    : command_(command),
      terminal_(getpgrp() == getpid() ? open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1) {}

JobControl::~JobControl() {
  if (command_has_terminal()) tcsetpgrp(terminal_.get(), getpgrp());
}

bool JobControl::has_second_group() const {
  return getpgrp() == getpid() && getpgid(command_) == command_;
}

bool JobControl::command_has_terminal() const {
  return terminal_ && tcgetpgrp(terminal_.get()) == command_;
}

bool JobControl::pass_terminal_on(bool command_waits) {
  if (!terminal_ || (pipeline_uses_terminal_ && !command_waits) || !has_second_group() ||
      tcgetpgrp(terminal_.get()) != getpgrp() || tcsetpgrp(terminal_.get(), command_) != 0)
    return false;
  return killpg(command_, SIGCONT) == 0;
}

bool JobControl::take_terminal_back() {
  if (!command_has_terminal() || tcsetpgrp(terminal_.get(), getpgrp()) != 0) return false;
  pipeline_uses_terminal_ = true;
  return killpg(getpgrp(), SIGCONT) == 0;
}

void JobControl::share_suspension() const {
  if (command_has_terminal()) killpg(getpgrp(), SIGTSTP);
}

}  // namespace oomcast
