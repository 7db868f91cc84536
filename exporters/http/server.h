// A small read-only HTTP server on a thread of its own.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "agent/base/error.h"
#include "agent/base/file.h"
#include "agent/base/log.h"
#include "exporters/http/access.h"

namespace oomcast {

struct Response {
  unsigned status = 200;
  const char* content_type = "text/plain; charset=utf-8";
  std::string body;
  bool gzipped = false;
};

struct ServerSecrets {
  std::string certificate;  // these two are PEM text, or empty for no TLS
  std::string key;
  AccessPolicy access;

  bool operator==(const ServerSecrets&) const = default;
};

struct Listener {
  Fd socket;
  std::string address;  // with the port that was really bound
};

struct Endpoint {
  std::string host;  // empty for every address
  std::string port;  // "0" for any free one
};

// "HOST:PORT" or "[::1]:PORT".
Result<Endpoint> parse_endpoint(std::string_view address);

Result<Listener> listen_on(std::string_view address);

class HttpServer {
 public:
  // `only_user` is set if the reply may show that user's jobs alone.
  using Handler = std::function<std::shared_ptr<const Response>(
      std::string_view path, std::optional<uint32_t> only_user, bool takes_gzip)>;

  HttpServer(Fd socket, Handler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  // Starts to answer, or changes to these secrets, which closes the open connections. After an
  // error it goes on as before. It warns of a certificate that has expired.
  Result<> serve_with(const ServerSecrets& secrets);

  // In seconds since 1970. Any thread may ask.
  [[nodiscard]] std::optional<int64_t> certificate_expiry() const;

 private:
  class Daemon;

  const Fd socket_;
  const Handler handler_;
  std::unique_ptr<Daemon> daemon_;
  std::atomic<int64_t> expiry_ = 0;
  log::Recurring expired_;
};

}  // namespace oomcast
