#include "agent/commands/commands.h"

namespace oomcast {

std::vector<Subcommand> all_commands() {
  return {agent_command(), report_command(), replay_command()};
}

}  // namespace oomcast
