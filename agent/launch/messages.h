// Fixed-size messages between the processes of `oomcast run`.
#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <optional>

#include "agent/base/file.h"

namespace oomcast {

// Both ends are invalid on failure, with errno set.
inline std::pair<Fd, Fd> make_socket_pair() {
  std::array ends{-1, -1};
  socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
  return {Fd(ends[0]), Fd(ends[1])};
}

template <typename T>
bool send_message(const Fd& socket, const T& message) {
  return send(socket.get(), &message, sizeof(T), MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof(T);
}

// Also true once the other end has gone.
inline bool has_message(const Fd& socket, int timeout_ms) {
  pollfd readable{socket.get(), POLLIN, 0};
  return poll(&readable, 1, timeout_ms) == 1;
}

// Empty once the other end has gone, or after `timeout_ms`.
template <typename T>
std::optional<T> receive_message(const Fd& socket, int timeout_ms = -1) {
  T message{};
  if (!has_message(socket, timeout_ms) || recv(socket.get(), &message, sizeof(T), 0) != sizeof(T))
    return std::nullopt;
  return message;
}

}  // namespace oomcast
