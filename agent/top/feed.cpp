#include "agent/top/feed.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "agent/base/text.h"
#include "agent/monitor/census_schedule.h"
#include "agent/monitor/live_source.h"
#include "exporters/json/json.h"

namespace oomcast {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::seconds;

constexpr std::string_view kDefaultPort = "9787";
constexpr seconds kTimeout(5);
constexpr seconds kKillsEvery(30);
constexpr size_t kKillsKept = 200;

class AgentFeed : public Feed {
 public:
  AgentFeed(std::string url, AgentAccess access, HttpClient http_client)
      : url_(std::move(url)), access_(std::move(access)), fetch_(http_client) {}

  Result<Reading> read() override {
    auto body = get("/api/v1/status");
    auto status = body.and_then(json::parse_status);
    if (!status) return fail_in("no status from " + url_to_show(url_), status.error());
    refresh_kills(*status);
    return Reading{std::move(*body), std::move(*status), kills_};
  }

 private:
  Result<std::string> get(const char* route) {
    return ask_agent(fetch_, url_ + route, access_, &cancelled);
  }

  // The reports can run to many megabytes. They are fetched when a process has ended, and
  // periodically for victims that were not watched. Fetching takes at most 5% of the time.
  void refresh_kills(const json::Status& status) {
    std::vector<int32_t> pids;
    pids.reserve(status.processes.size());
    for (const json::Process& process : status.processes) pids.push_back(process.pid);
    std::ranges::sort(pids);
    const auto now = Clock::now();
    // Fetched at this reading and the next, because a report can come a sample after the exit.
    if (std::exchange(one_ended_, !std::ranges::includes(pids, pids_)) || one_ended_) due_ = now;
    pids_ = std::move(pids);
    if (now < std::max(due_, not_before_)) return;
    auto kills = get("/api/v1/kills").and_then(json::parse_kills);
    if (kills) {
      kills_ = std::move(*kills);
      due_ = now + kKillsEvery;
    }
    not_before_ = now + 20 * (Clock::now() - now);
  }

  std::string url_;
  AgentAccess access_;
  HttpClient fetch_;
  std::vector<int32_t> pids_;
  bool one_ended_ = false;
  std::optional<std::vector<json::Kill>> kills_;
  Clock::time_point due_;
  Clock::time_point not_before_;
};

class OwnFeed : public Feed {
 public:
  explicit OwnFeed(std::unique_ptr<Sampler> sampler) : source_(std::move(sampler)) {
    censuses_.attach_to(monitor_);
  }

  Result<Reading> read() override {
    if (const auto done = monitor_.try_step(); !done) return fail_in("cannot sample", done.error());
    const NodeState& state = *monitor_.state();
    for (const KillReport& report : state.new_reports) {
      const auto parsed = json::parse_kills(kill_report_json(report));
      if (!parsed) return tl::unexpected(parsed.error());
      std::erase_if(kills_, [&](const json::Kill& kill) { return kill.id == report.id; });
      if (kills_.size() == kKillsKept) kills_.erase(kills_.begin());
      kills_.push_back(parsed->front());
    }
    std::string json = status_json(state);
    auto status = json::parse_status(json);
    if (!status) return tl::unexpected(status.error());
    return Reading{std::move(json), std::move(*status), kills_};
  }

 private:
  LiveSource source_;
  CensusSchedule censuses_{{.processor_share = kShareWhileAwaited, .at_once = true}};
  Monitor monitor_{source_};
  std::vector<json::Kill> kills_;
};

}  // namespace

Result<std::string> ask_agent(HttpClient http_client, const std::string& url,
                              const AgentAccess& access, const std::atomic<bool>* cancel) {
  auto reply = http_client({.url = url,
                            .bearer_token = access.token,
                            .ca_file = access.ca_file,
                            .timeout = kTimeout,
                            .cancel = cancel});
  if (!reply) return tl::unexpected(reply.error());
  if (reply->status == 401) {
    return fail(access.token.empty() ? "the agent asks for its token" : "the token is wrong",
                "give --token-file with the agent's token, or run this on the agent's node");
  }
  if (reply->status != 200) return fail(fmt::format("HTTP status {}", reply->status));
  return std::move(reply->body);
}

Result<std::string> agent_url(std::string_view address) {
  std::string url(trim(address));
  const auto refuse = [&] {
    return fail(fmt::format("'{}' is not an agent's address", url_to_show(std::string(address))),
                "write it as node7:9787 or http://node7:9787");
  };
  while (url.ends_with('/')) url.pop_back();
  for (const std::string_view route : {"/api/v1/status", "/metrics"}) {
    if (url.ends_with(route)) url.resize(url.size() - route.size());
  }
  if (url.empty() || url.find_first_of(" ?#") != std::string::npos || printable(url) != url) {
    return refuse();
  }
  if (url.starts_with("http://") || url.starts_with("https://")) return url;
  if (url.find('/') != std::string::npos) return refuse();
  if (url.starts_with(':')) url.insert(0, "127.0.0.1");
  const size_t colon = url.ends_with(']') ? std::string::npos : url.rfind(':');
  if (colon == std::string::npos) {
    if (parse_number<size_t>(url)) return refuse();  // libcurl would take a port for an address
    return fmt::format("http://{}:{}", url, kDefaultPort);
  }
  const bool bare_ipv6 = url.find(':') != colon && url[colon - 1] != ']';
  if (bare_ipv6 || !parse_number<uint16_t>(url.substr(colon + 1))) return refuse();
  return "http://" + url;
}

std::string url_to_show(std::string url) {
  const size_t scheme = url.find("://");
  const size_t host = scheme == std::string::npos ? 0 : scheme + 3;
  const size_t at = url.rfind('@', url.find('/', host));
  if (at != std::string::npos && at >= host) url.erase(host, at + 1 - host);
  return url.starts_with("http://") ? url.substr(host) : url;
}

std::unique_ptr<Feed> agent_feed(std::string url, AgentAccess access, HttpClient http_client) {
  return std::make_unique<AgentFeed>(std::move(url), std::move(access), http_client);
}

Result<std::unique_ptr<Feed>> own_feed(SamplerOptions options) {
  auto sampler = Sampler::open(std::move(options));
  if (!sampler) return tl::unexpected(sampler.error());
  return std::make_unique<OwnFeed>(std::move(*sampler));
}

}  // namespace oomcast
