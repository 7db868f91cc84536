#include "exporters/http/server.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gnutls/x509.h>
#include <microhttpd.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>
#include <exception>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "exporters/http/clients.h"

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

// Returns when the certificate expires, in seconds since 1970.
Result<int64_t> check_certificate(ServerSecrets secrets) {
  const auto datum = [](std::string& text) {
    return gnutls_datum_t{reinterpret_cast<uint8_t*>(text.data()),
                          static_cast<unsigned>(text.size())};
  };
  const gnutls_datum_t chain = datum(secrets.certificate);
  const gnutls_datum_t key = datum(secrets.key);
  gnutls_certificate_credentials_t pair = nullptr;
  gnutls_x509_crt_t first = nullptr;
  const bool is_usable =
      gnutls_certificate_allocate_credentials(&pair) == 0 && gnutls_x509_crt_init(&first) == 0 &&
      gnutls_certificate_set_x509_key_mem(pair, &chain, &key, GNUTLS_X509_FMT_PEM) == 0 &&
      gnutls_x509_crt_import(first, &chain, GNUTLS_X509_FMT_PEM) == 0;
  const int64_t expiry = is_usable ? gnutls_x509_crt_get_expiration_time(first) : 0;
  if (first != nullptr) gnutls_x509_crt_deinit(first);
  if (pair != nullptr) gnutls_certificate_free_credentials(pair);
  if (is_usable) return expiry;
  return fail("cannot start TLS with --tls-cert and --tls-key",
              "give PEM files, with a key that belongs to the certificate and has no passphrase");
}

}  // namespace

// Serves with one set of secrets, on a thread of its own.
class HttpServer::Daemon {
 public:
  Daemon(const Handler& handler, ServerSecrets secrets)
      : handler_(handler), secrets_(std::move(secrets)) {}

  Result<> start(int socket);
  [[nodiscard]] const ServerSecrets& secrets() const { return secrets_; }

 private:
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path,
                               const char* method, const char* /*version*/, const char* /*upload*/,
                               size_t* upload_size, void** request) {
    auto& server = *static_cast<Daemon*>(self);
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
    static_cast<Daemon*>(self)->clients_.set_pending(socket_of(connection), 0);
  }

  static void on_connection(void* self, MHD_Connection* connection, void** /*context*/,
                            MHD_ConnectionNotificationCode what) {
    HttpClients& clients = static_cast<Daemon*>(self)->clients_;
    if (what == MHD_CONNECTION_NOTIFY_STARTED) {
      clients.opened(socket_of(connection));
    } else {
      clients.closed(socket_of(connection));
    }
  }

  const Handler& handler_;
  ServerSecrets secrets_;
  HttpClients clients_;
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_{nullptr, MHD_stop_daemon};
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

// The library closes its copy of the socket. Without MHD_USE_ITC, it would shut the socket down.
Result<> HttpServer::Daemon::start(int socket) {
  const bool tls = !secrets_.certificate.empty();
  std::string versions = "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2";
  std::array<MHD_OptionItem, 4> tls_options{
      {{MHD_OPTION_HTTPS_MEM_CERT, 0, secrets_.certificate.data()},
       {MHD_OPTION_HTTPS_MEM_KEY, 0, secrets_.key.data()},
       {MHD_OPTION_HTTPS_PRIORITIES, 0, versions.data()},
       {MHD_OPTION_END}}};
  daemon_.reset(MHD_start_daemon(
      MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC | (tls ? MHD_USE_TLS : 0), 0, nullptr, nullptr,
      on_request, this, MHD_OPTION_NOTIFY_CONNECTION, on_connection, this,
      MHD_OPTION_NOTIFY_COMPLETED, on_sent, this, MHD_OPTION_LISTEN_SOCKET,
      fcntl(socket, F_DUPFD_CLOEXEC, 0), MHD_OPTION_CONNECTION_LIMIT, kMostConnections,
      MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
      kBytesPerConnection, MHD_OPTION_ARRAY, tls ? tls_options.data() : &tls_options.back(),
      MHD_OPTION_END));
  if (daemon_ == nullptr) return fail_errno("cannot start the HTTP server", errno);
  return {};
}

HttpServer::HttpServer(Fd socket, Handler handler)
    : socket_(std::move(socket)), handler_(std::move(handler)) {}

HttpServer::~HttpServer() = default;

Result<> HttpServer::serve_with(const ServerSecrets& secrets) {
  constexpr int64_t kSecond = 1'000'000'000;
  if (!daemon_ || daemon_->secrets() != secrets) {
    const Result<int64_t> expiry = secrets.key.empty() ? 0 : check_certificate(secrets);
    if (!expiry) return tl::unexpected(expiry.error());
    auto next = std::make_unique<Daemon>(handler_, secrets);
    if (auto started = next->start(socket_.get()); !started) return started;
    daemon_ = std::move(next);
    expiry_ = *expiry;
  }
  expired_.check(expiry_ == 0 || expiry_ > std::time(nullptr)
                     ? Result<>()
                     : fail("--tls-cert: the certificate expired at " +
                                format_rfc3339(expiry_ * kSecond) + ", so scrapes fail",
                            "renew the file; the agent needs no restart"));
  return {};
}

std::optional<int64_t> HttpServer::certificate_expiry() const {
  const int64_t expiry = expiry_;
  return expiry != 0 ? std::optional(expiry) : std::nullopt;
}

}  // namespace oomcast
