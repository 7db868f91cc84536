#include "agent/commands/commands.h"

namespace oomcast {

std::vector<Subcommand> all_commands() {
  return {agent_command(), replay_command()};
}

}  // namespace oomcast
