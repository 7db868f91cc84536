#include "exporters/http/server.h"

#include <fmt/core.h>
#include <microhttpd.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <exception>

#include "agent/base/text.h"

namespace oomcast {
namespace {

// Connections that were shut down count until the server has closed them.
constexpr unsigned kMostConnections = HttpClients::kMost + 16;
constexpr unsigned kIdleSeconds = 10;
constexpr size_t kBytesPerConnection = size_t{16} << 10;

using Reply = std::shared_ptr<const Response>;

std::string_view header(MHD_Connection* connection, const char* name) {
  const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
  return value != nullptr ? value : "";
}

bool takes_gzip(std::string_view accepted) {
  return std::ranges::any_of(split(accepted, ','), [](std::string_view coding) {
    const size_t weight = coding.find("q=");
    return trim(coding.substr(0, coding.find(';'))) == "gzip" &&
           (weight == std::string_view::npos ||
            parse_number<double>(trim(coding.substr(weight + 2))) > 0);
  });
}

int socket_of(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

Reply respond(const HttpServer::Handler& handler, const AccessPolicy& policy,
              MHD_Connection* connection, std::string_view method, std::string_view path) {
  if (method != "GET" && method != "HEAD")
    return std::make_shared<Response>(Response{.status = 405, .body = "use GET\n"});
  const auto viewer =
      admit(policy, path, header(connection, "Authorization"), socket_of(connection));
  if (!viewer)
    return std::make_shared<Response>(
        Response{.status = 401, .body = viewer.error().line() + "\n"});
  try {
    return handler(path, *viewer, takes_gzip(header(connection, "Accept-Encoding")));
  } catch (const std::exception& error) {  // out of memory, most likely: sampling must go on
    return std::make_shared<Response>(Response{.status = 500, .body = error.what()});
  }
}

std::string bound_address(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof(address);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host.data(), host.size(), port.data(),
              port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  if (address.ss_family == AF_INET6) return fmt::format("[{}]:{}", host.data(), port.data());
  return fmt::format("{}:{}", host.data(), port.data());
}

std::string fix_for(int code) {
  if (code == EADDRINUSE) return "stop what listens there, or give --listen another port";
  if (code == EACCES) return "give --listen a port above 1023";
  return "give --listen an address of this machine";
}

}  // namespace

struct HttpServer::Callbacks {
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path,
                               const char* method, const char* /*version*/, const char* /*upload*/,
                               size_t* upload_size, void** request) {
    auto& server = *static_cast<HttpServer*>(self);
    // A reply to the first call, which has the headers only, would close the connection.
    const bool reads = std::string_view(method) == "GET" || std::string_view(method) == "HEAD";
    if (reads && std::exchange(*request, self) == nullptr) return MHD_YES;
    if (*upload_size != 0) return MHD_NO;

    auto reply = std::make_unique<Reply>(
        respond(server.handler_, server.secrets_.access, connection, method, path));
    const Response& held = **reply;
    server.clients_.set_pending(socket_of(connection), held.body.size());
    MHD_Response* response = MHD_create_response_from_buffer_with_free_callback_cls(
        held.body.size(), const_cast<char*>(held.body.data()),
        [](void* sent) { delete static_cast<Reply*>(sent); }, reply.get());
    if (response == nullptr) return MHD_NO;
    [[maybe_unused]] const Reply* freed_once_sent = reply.release();
    MHD_add_response_header(response, "Content-Type", held.content_type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Vary", "Accept-Encoding");
    if (held.gzipped) MHD_add_response_header(response, "Content-Encoding", "gzip");
    if (held.status == 401) MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (!reads) MHD_add_response_header(response, "Allow", "GET, HEAD");
    const MHD_Result result = MHD_queue_response(connection, held.status, response);
    MHD_destroy_response(response);
    return result;
  }

  static void on_sent(void* self, MHD_Connection* connection, void** /*request*/,
                      MHD_RequestTerminationCode /*why*/) {
    static_cast<HttpServer*>(self)->clients_.set_pending(socket_of(connection), 0);
  }

  static void on_connection(void* self, MHD_Connection* connection, void** /*context*/,
                            MHD_ConnectionNotificationCode what) {
    HttpClients& clients = static_cast<HttpServer*>(self)->clients_;
    if (what == MHD_CONNECTION_NOTIFY_STARTED) {
      clients.opened(socket_of(connection));
    } else {
      clients.closed(socket_of(connection));
    }
  }
};

Result<Endpoint> parse_endpoint(std::string_view address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos || !parse_number<uint16_t>(address.substr(colon + 1))) {
    return fail(fmt::format("'{}' is not HOST:PORT", address),
                "write it as 127.0.0.1:9787, or :9787 for every address");
  }
  std::string host(address.substr(0, colon));
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return Endpoint{host, std::string(address.substr(colon + 1))};
}

Result<Listener> listen_on(std::string_view address) {
  const auto endpoint = parse_endpoint(address);
  if (!endpoint) return tl::unexpected(endpoint.error());
  const auto& [host, port] = *endpoint;
  const std::string what = fmt::format("cannot listen on {}", address);
  const addrinfo hints{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code =
          getaddrinfo(host.empty() ? nullptr : host.c_str(), port.c_str(), &hints, &found)) {
    return fail(what + ": " + gai_strerror(code), fix_for(0));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> candidates(found, freeaddrinfo);

  // "Every address" is best served by an IPv6 socket, which takes IPv4 too; a name, by IPv4.
  int code = EADDRNOTAVAIL;
  for (const int family :
       host.empty() ? std::array{AF_INET6, AF_INET} : std::array{AF_INET, AF_INET6}) {
    for (const addrinfo* one = found; one != nullptr && code != EADDRINUSE; one = one->ai_next) {
      if (one->ai_family != family) continue;
      Fd fd(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
      const int on = 1;
      const int off = 0;
      if (fd && family == AF_INET6)
        setsockopt(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
      if (fd && setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
          bind(fd.get(), one->ai_addr, one->ai_addrlen) == 0 && listen(fd.get(), SOMAXCONN) == 0) {
        std::string bound = bound_address(fd.get());
        return Listener{std::move(fd), std::move(bound)};
      }
      code = errno;
    }
  }
  return fail_errno(what, code, fix_for(code));
}

Result<std::unique_ptr<HttpServer>> HttpServer::start(Fd socket, Handler handler,
                                                      ServerSecrets secrets) {
  auto server = std::make_unique<HttpServer>(std::move(handler), std::move(secrets));
  const bool tls = !server->secrets_.certificate.empty();
  std::string versions = "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2";
  std::array<MHD_OptionItem, 4> tls_options{
      {{MHD_OPTION_HTTPS_MEM_CERT, 0, server->secrets_.certificate.data()},
       {MHD_OPTION_HTTPS_MEM_KEY, 0, server->secrets_.key.data()},
       {MHD_OPTION_HTTPS_PRIORITIES, 0, versions.data()},
       {MHD_OPTION_END}}};
  server->daemon_ = MHD_start_daemon(
      MHD_USE_AUTO_INTERNAL_THREAD | (tls ? MHD_USE_TLS : 0), 0, nullptr, nullptr,
      Callbacks::on_request, server.get(), MHD_OPTION_NOTIFY_CONNECTION, Callbacks::on_connection,
      server.get(), MHD_OPTION_NOTIFY_COMPLETED, Callbacks::on_sent, server.get(),
      MHD_OPTION_LISTEN_SOCKET, socket.release(), MHD_OPTION_CONNECTION_LIMIT, kMostConnections,
      MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
      kBytesPerConnection, MHD_OPTION_ARRAY, tls ? tls_options.data() : &tls_options.back(),
      MHD_OPTION_END);
  if (server->daemon_ == nullptr && tls) {
    return fail("cannot start TLS with --tls-cert and --tls-key",
                "give PEM files, with a key that belongs to the certificate and has no passphrase");
  }
  if (server->daemon_ == nullptr) return fail_errno("cannot start the HTTP server", errno);
  return server;
}

HttpServer::~HttpServer() {
  if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
}

}  // namespace oomcast
