#include "exporters/http/peer.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <fstream>
#include <span>

#include "agent/base/text.h"

namespace oomcast {
namespace {

// An IPv4 address is held in its IPv6 form, ::ffff:a.b.c.d.
struct SocketEnd {
  in6_addr address{};
  uint16_t port = 0;

  [[nodiscard]] bool is_ipv4() const { return IN6_IS_ADDR_V4MAPPED(&address); }
  [[nodiscard]] bool is_loopback() const {
    return is_ipv4() ? address.s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&address);
  }
  // As /proc/net/tcp writes it, from the last word alone, or /proc/net/tcp6 from all four.
  [[nodiscard]] std::string text(size_t words) const {
    return fmt::format("{:08X}:{:04X}", fmt::join(std::span(address.s6_addr32).last(words), ""),
                       port);
  }
};

SocketEnd end_of(int socket, decltype(&getsockname) get) {
  sockaddr_in6 six{};
  socklen_t size = sizeof(six);
  if (get(socket, reinterpret_cast<sockaddr*>(&six), &size) != 0) return {};
  if (six.sin6_family == AF_INET6) return {six.sin6_addr, ntohs(six.sin6_port)};
  sockaddr_in four{};
  std::memcpy(&four, &six, sizeof(four));
  SocketEnd mapped{.port = ntohs(four.sin_port)};
  mapped.address.s6_addr32[2] = htonl(0xffff);
  mapped.address.s6_addr32[3] = four.sin_addr.s_addr;
  return mapped;
}

// A socket that its process has closed stays in the table with inode 0, and may show uid 0.
std::optional<uint32_t> owner_in(const char* table, const std::string& both_ends) {
  constexpr size_t kUidColumn = 7;
  constexpr size_t kInodeColumn = 9;
  std::ifstream rows(table);
  for (std::string row; std::getline(rows, row);) {
    if (!has_substring(row, both_ends)) continue;
    const auto columns = split(row, ' ');
    if (columns.size() > kInodeColumn && columns[kInodeColumn] != "0")
      return parse_number<uint32_t>(columns[kUidColumn]);
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint32_t> local_peer_uid(int socket) {
  const SocketEnd peer = end_of(socket, getpeername);
  const SocketEnd own = end_of(socket, getsockname);
  if (!peer.is_loopback()) return std::nullopt;
  const auto both_ends = [&](size_t words) {
    return fmt::format(": {} {} ", peer.text(words), own.text(words));
  };
  // An IPv6 socket can make an IPv4 connection, and is then listed in the second table.
  const auto uid = peer.is_ipv4() ? owner_in("/proc/net/tcp", both_ends(1)) : std::nullopt;
  return uid ? uid : owner_in("/proc/net/tcp6", both_ends(4));
}

}  // namespace oomcast
