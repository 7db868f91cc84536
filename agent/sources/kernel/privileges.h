// What this process needs before it can load the probes.
#pragma once

#include "agent/base/error.h"

namespace oomcast {

Result<> check_privileges();
Result<> check_pid_namespace();

}  // namespace oomcast
