// Checks, before anything is touched, that this process can be the node agent.
#pragma once

#include "agent/base/error.h"

namespace oomcast {

Result<> check_privileges();
Result<> check_pid_namespace();

}  // namespace oomcast
