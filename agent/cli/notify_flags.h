// The flags that `run` and `agent` share for a webhook.
#pragma once

#include "agent/cli/reloader.h"
#include "agent/monitor/notifier.h"

namespace oomcast {

// Adds --notify and the flags that start with it. `files` gets the file that holds the URL.
std::vector<Flag> with_notify_flags(std::vector<Flag> flags, Webhook& webhook,
                                    SecretFiles* files = nullptr);

// Sets `url` from OOMCAST_NOTIFY, unless a flag has set it.
Result<> notify_url_from_environment(std::string& url);

}  // namespace oomcast
