// A small read-only HTTP server on a thread of its own.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "agent/base/error.h"
#include "agent/base/file.h"
#include "exporters/http/access.h"
#include "exporters/http/clients.h"

struct MHD_Daemon;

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

  static Result<std::unique_ptr<HttpServer>> start(Fd socket, Handler handler,
                                                   ServerSecrets secrets);
  HttpServer(Handler handler, ServerSecrets secrets)
      : handler_(std::move(handler)), secrets_(std::move(secrets)) {}
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

 private:
  struct Callbacks;

  Handler handler_;
  ServerSecrets secrets_;
  HttpClients clients_;  // used by the server's thread only
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace oomcast
