// Who may read what on the agent's port.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "agent/base/error.h"

namespace oomcast {

struct AccessPolicy {
  bool open_to_all = false;
  std::string token;
  std::string token_place;  // where an administrator finds it, for the text of a refusal

  bool operator==(const AccessPolicy&) const = default;
};

// The one user whose jobs a request may see, or empty for all jobs. An error is the text of a
// refusal. `authorization` is the request's header, and `socket` its connection.
Result<std::optional<uint32_t>> admit(const AccessPolicy& policy, std::string_view path,
                                      std::string_view authorization, int socket);

}  // namespace oomcast
