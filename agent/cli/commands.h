// The subcommands. Each function is called once: a command's settings are static.
#pragma once

#include "agent/cli/flags/flags.h"
#include "agent/net/http_client.h"

namespace oomcast {

Subcommand run_command(HttpClient webhook_client);
Subcommand watch_command(HttpClient webhook_client);
Subcommand jobs_command(HttpClient http_client);
Subcommand doctor_command();
Subcommand agent_command();
Subcommand top_command(HttpClient http_client);
Subcommand replay_command();
Subcommand report_command();
Subcommand forecast_command();
Subcommand blame_command();

// The flags for reading from an agent, which `top` and `jobs` share.
Flag agent_flag(std::string& url);
Flag agent_token_flag(std::string& token);
Flag agent_authority_flag(std::string& ca_file);

// These two read `all` when they run.
Subcommand completion_command(const std::vector<Subcommand>& all);
Subcommand man_command(const std::vector<Subcommand>& all);

}  // namespace oomcast
