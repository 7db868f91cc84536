// Names the files that `oomcast run` and `oomcast watch` write, so that many nodes can share one
// folder.
#pragma once

#include <functional>

#include "agent/base/error.h"

namespace oomcast {

std::string short_host_name();

// Calls `open` with each candidate name until one is not locked by another oomcast. `pattern` may
// be empty for no file, may be a folder, and may hold %h (host), %j (job), %t (task), %p (PID) and
// %%. A failure is only logged, because the command must run anyway.
void open_output(const std::string& pattern, const std::string& extension,
                 const std::function<Result<>(const std::string&)>& open);

}  // namespace oomcast
