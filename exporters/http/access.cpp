#include "exporters/http/access.h"

#include <fmt/core.h>
#include <unistd.h>

#include "agent/base/text.h"
#include "exporters/http/peer.h"

namespace oomcast {
namespace {

// Takes the same time wherever the first wrong character is.
bool bears_token(std::string_view authorization, std::string_view token) {
  const auto words = split(authorization, ' ');
  if (words.size() != 2 || lower_case(words[0]) != "bearer" || words[1].size() != token.size())
    return false;
  unsigned differences = 0;
  for (size_t i = 0; i < token.size(); ++i)
    differences |= static_cast<unsigned char>(words[1][i] ^ token[i]);
  return differences == 0;
}

}  // namespace

Result<std::optional<uint32_t>> admit(const AccessPolicy& policy, std::string_view path,
                                      std::string_view authorization, int socket) {
  if (policy.open_to_all || path == "/healthz" || path == "/readyz" ||
      bears_token(authorization, policy.token))
    return std::nullopt;
  const auto refuse = [&](const char* cause) {
    return fail(cause, fmt::format("send the agent's token, which is in {}, as 'Authorization: "
                                   "Bearer TOKEN'. On the node, over loopback, root needs none, "
                                   "and other users get their own jobs under /api/v1/",
                                   policy.token_place));
  };
  if (!authorization.empty()) return refuse("the token is wrong");
  const auto uid = local_peer_uid(socket);
  if (!uid) return refuse("a caller from the network needs a token");
  if (uid == 0U || uid == geteuid()) return std::nullopt;
  if (path == "/metrics") return refuse("/metrics shows every user's jobs");
  return uid;
}

}  // namespace oomcast
