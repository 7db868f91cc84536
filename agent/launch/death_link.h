// Passes SIGKILL on: the kernel kills the target when the last process that holds the link ends.
//
// It is a pair of sockets with O_ASYNC, whose signal is SIGKILL. PR_SET_PDEATHSIG would be lost
// when the command changes its user, and cannot reach a process group.
#pragma once

#include <fcntl.h>

#include <csignal>

#include "agent/launch/messages.h"

namespace oomcast {

class DeathLink {
 public:
  // These two act on every copy of the link that fork() has made. `target` is as for kill(2).
  void arm(pid_t target) const {
    for (const Fd* end : {&ends_.first, &ends_.second}) {
      fcntl(end->get(), F_SETOWN, target);
      fcntl(end->get(), F_SETSIG, SIGKILL);
      fcntl(end->get(), F_SETFL, O_ASYNC);
    }
  }
  void disarm() const {
    for (const Fd* end : {&ends_.first, &ends_.second}) fcntl(end->get(), F_SETFL, 0);
  }

  // This process no longer holds it.
  void release() { ends_ = {Fd(), Fd()}; }

 private:
  std::pair<Fd, Fd> ends_ = make_socket_pair();
};

}  // namespace oomcast
