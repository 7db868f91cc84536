// The subcommands, once their options are parsed.
#pragma once

#include <string>

#include "agent/base/error.h"
#include "agent/commands/agent_options.h"

namespace oomcast {

// Runs until SIGTERM or SIGINT.
Result<> run_agent(const AgentOptions& options);

struct ReplayOptions {
  std::string file;
  bool json = false;   // one status object a sample
  bool kills = false;  // one kill report a line
};

Result<> run_replay(const ReplayOptions& options);

}  // namespace oomcast
