// Where `top` gets its figures: an agent, or a sampler of its own. Both give the API's JSON.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/net/http_client.h"
#include "agent/sources/sampler.h"
#include "exporters/json/read.h"

namespace oomcast {

struct Reading {
  std::string json;
  json::Status status;
  std::optional<std::vector<json::Kill>> kills;  // empty if they could not be fetched
};

// Each is empty unless the agent asks for it.
struct AgentAccess {
  std::string token;
  std::string ca_file;
};

class Feed {
 public:
  virtual ~Feed() = default;
  virtual Result<Reading> read() = 0;

  std::atomic<bool> cancelled = false;  // from any thread: ends a read that is waiting
};

inline constexpr const char* kLocalAgent = "http://127.0.0.1:9787";

// The body of the reply to one route.
Result<std::string> ask_agent(HttpClient http_client, const std::string& url,
                              const AgentAccess& access, const std::atomic<bool>* cancel = nullptr);

// The agent's base URL from "HOST", "HOST:PORT", ":PORT", or a URL with or without a route.
Result<std::string> agent_url(std::string_view address);

// Without a password, if it has one.
std::string url_to_show(std::string url);

std::unique_ptr<Feed> agent_feed(std::string url, AgentAccess access, HttpClient http_client);
Result<std::unique_ptr<Feed>> own_feed(SamplerOptions options);

}  // namespace oomcast
