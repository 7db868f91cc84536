// A second process in the supervisor's process group, which sees what the supervisor cannot.
//
// Ctrl-C, scancel and a kill of the process group reach the command directly, so forwarding them
// would deliver them twice. They are the signals that the witness gets too, from the same sender.
// It also runs while the supervisor is stopped, and keeps that and the command in the same state.
#pragma once

#include <sys/types.h>

#include "agent/base/file.h"

namespace oomcast {

struct WitnessRequest {
  enum class Kind : uint8_t {
    started,   // the command is `pid`
    stopping,  // the command has stopped, so the supervisor does too
    signal,    // `pid` has sent `signal`; the answer is whether the command has got it already
  };

  Kind kind = Kind::signal;
  pid_t pid = 0;
  int signal = 0;
};

// Returns when the supervisor has gone. All signals must be blocked.
void run_witness(const Fd& socket, pid_t supervisor);

}  // namespace oomcast
