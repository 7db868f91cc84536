// Which user of this node is at the other end of a TCP connection.
#pragma once

#include <cstdint>
#include <optional>

namespace oomcast {

// Empty unless the connection is over loopback, and a process still holds its other end.
std::optional<uint32_t> local_peer_uid(int socket);

}  // namespace oomcast
