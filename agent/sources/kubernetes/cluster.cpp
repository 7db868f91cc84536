#include "agent/sources/kubernetes/cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <random>

#include "agent/base/file.h"
#include "agent/base/log.h"
#include "agent/base/system.h"
#include "agent/base/text.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

using Json = nlohmann::json;
using Seconds = std::chrono::duration<double>;

constexpr int kWatchSeconds = 1800;
constexpr double kLongestRetrySeconds = 30;
constexpr double kLongestRetryAfter = 600;  // that a server may ask for
// Several times the largest object that etcd takes.
constexpr size_t kLongestLine = size_t{8} << 20;
constexpr size_t kMostWaiting = 256;
constexpr int kMostRefusals = 10;
constexpr double kGiveUpSeconds = 600;

// From half to all of `seconds`, so that a thousand agents do not call at once.
double jittered(double seconds) {
  std::random_device source;
  return std::uniform_real_distribution(seconds / 2, seconds)(source);
}

Result<std::string> in_cluster_address() {
  const char* host = std::getenv("KUBERNETES_SERVICE_HOST");
  const char* port = std::getenv("KUBERNETES_SERVICE_PORT");
  if (host == nullptr || port == nullptr) {
    return fail("--kubernetes-node: not in a pod, so the API server's address is unknown",
                "give it with --kubernetes-api");
  }
  const bool ipv6 = std::string_view(host).find(':') != std::string_view::npos;
  return ipv6 ? fmt::format("https://[{}]:{}", host, port)
              : fmt::format("https://{}:{}", host, port);
}

Error refusal(const HttpReply& reply) {
  const Json status = Json::parse(reply.body, nullptr, false);
  const bool explained = status.contains("message") && status["message"].is_string();
  return {.cause = fmt::format("status {}{}", reply.status,
                               explained ? ": " + status["message"].get<std::string>() : ""),
          .code = static_cast<int>(reply.status)};
}

// The name is the same at each try, so that a retry cannot post an Event twice.
std::string event_json(const PodEvent& event, const PodContainer& pod, const std::string& node) {
  const std::string time = format_rfc3339(event.unix_ns).substr(0, 19) + "Z";
  Json subject{{"apiVersion", "v1"},
               {"kind", "Pod"},
               {"namespace", pod.names.name_space},
               {"name", pod.names.pod},
               {"uid", pod.uid}};
  if (!pod.names.container.empty())
    subject["fieldPath"] = "spec." + pod.list + "{" + pod.names.container + "}";
  const std::string name = fmt::format("oomcast.{:x}.{:x}", event.unix_ns,
                                       std::hash<std::string>()(pod.uid + event.message));
  return Json{{"apiVersion", "v1"},
              {"kind", "Event"},
              {"metadata", {{"name", name}}},
              {"involvedObject", subject},
              {"type", event.warning ? "Warning" : "Normal"},
              {"reason", event.reason},
              {"message", event.message},
              {"source", {{"component", "oomcast"}, {"host", node}}},
              {"reportingComponent", "oomcast"},
              {"reportingInstance", node},
              {"firstTimestamp", time},
              {"lastTimestamp", time},
              {"count", 1}}
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

Result<std::unique_ptr<Cluster>> Cluster::start(KubernetesOptions options) {
  if (options.node.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") !=
      std::string::npos) {
    return fail("--kubernetes-node: '" + options.node + "' is not a node's name",
                "give it as `kubectl get nodes` shows it");
  }
  if (options.api.empty()) {
    auto address = in_cluster_address();
    if (!address) return tl::unexpected(address.error());
    options.api = std::move(*address);
  }
  if (!options.api.starts_with("https://")) {
    return fail("--kubernetes-api: '" + options.api + "' is not an https URL",
                "the token is never sent in the clear");
  }
  while (options.api.ends_with('/')) options.api.pop_back();
  return std::make_unique<Cluster>(std::move(options));
}

Cluster::Cluster(KubernetesOptions options)
    : options_(std::move(options)),
      pods_(options_.pod_labels),
      watcher_([this] { watch_pods(); }),
      poster_([this] { post_events(); }) {}

Cluster::~Cluster() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  watcher_.join();
  poster_.join();
}

void Cluster::name_containers(Snapshot& snapshot) const {
  std::map<std::string_view, int32_t> priorities;
  for (const auto& [cgroup, ids] : snapshot.cgroup_ids.by_path) {
    const auto pod = pods_.find(ids);
    if (!pod) continue;
    snapshot.containers[cgroup] = pod->names;
    priorities[cgroup] = pod->priority;
    const std::string name = pod->names.name_space + "/" + pod->names.pod;
    if (!pod->owner.empty()) snapshot.pod_owners[name] = pod->owner;
    if (!options_.pod_labels.empty()) snapshot.pod_labels[name] = pod->labels;
  }
  for (auto* group : {&snapshot.processes, &snapshot.neighbours}) {
    for (ProcessSample& process : *group) process.pod_priority = priorities[process.cgroup];
  }
}

ClusterStats Cluster::stats() const {
  return {.connected = connected_, .events_sent = sent_, .events_failed = failed_};
}

// The token is read each time, because the kubelet renews it.
Result<HttpReply> Cluster::call(const std::string& path, HttpRequest request) const {
  const auto token = read_file(options_.credentials + "/token");
  if (!token) return tl::unexpected(Error{token.error().cause});
  request.url = options_.api + path;
  request.bearer_token = trim(*token);
  request.ca_file = options_.credentials + "/ca.crt";
  request.longest_body = kLongestLine;
  return fetch(request);
}

// With resourceVersion 0, the stream comes from the server's cache and opens with every pod.
Result<> Cluster::watch_once(double& retry_after) {
  std::string partial;
  Result<> parsed;
  const auto on_data = [&](std::string_view data) {
    for (size_t end = 0; parsed && (end = data.find('\n')) != std::string_view::npos;) {
      parsed = pods_.apply(partial.append(data.substr(0, end)), monotonic_seconds());
      partial.clear();
      data.remove_prefix(end + 1);
    }
    if (parsed && partial.append(data).size() > kLongestLine) parsed = fail("a pod is too large");
    return parsed.has_value();
  };
  const auto on_open = [&] {
    pods_.mark_all_deleted(monotonic_seconds());
    if (!connected_.exchange(true)) log::info("watching the pods of node " + options_.node);
  };
  const auto reply = call(fmt::format("/api/v1/"
                                      "pods?watch=true&resourceVersion=0&fieldSelector=spec."
                                      "nodeName%3D{}&timeoutSeconds={:.0f}",
                                      options_.node, jittered(kWatchSeconds)),
                          {.timeout = std::chrono::seconds(kWatchSeconds + 30),
                           .on_data = on_data,
                           .on_open = on_open,
                           .cancel = &stopping_});
  if (!parsed) return parsed;
  if (!reply) return tl::unexpected(reply.error());
  retry_after = std::min(reply->retry_after, kLongestRetryAfter);
  if (reply->status != 200) return tl::unexpected(refusal(*reply));
  return {};
}

void Cluster::watch_pods() {
  log::Recurring problems;
  double pause = 0.5;
  while (!stopping_) {
    const double began = monotonic_seconds();
    double retry_after = 0;
    const Result<> watched = watch_once(retry_after);
    if (stopping_) return;
    if (!watched) connected_ = false;
    problems.check(watched ? watched
                           : fail_in("cannot watch pods at " + options_.api, watched.error(),
                                     "new pods get no labels and no Events until that works"));
    pause = monotonic_seconds() - began > kLongestRetrySeconds && watched
                ? 1
                : std::min(2 * pause, kLongestRetrySeconds);
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, Seconds(retry_after + jittered(pause)), [&] { return stopping_.load(); });
  }
}

void Cluster::post(std::vector<PodEvent> events) {
  if (events.empty()) return;
  const std::scoped_lock lock(mutex_);
  for (PodEvent& event : events) queue_.push_back({std::move(event), monotonic_seconds()});
  for (; queue_.size() > kMostWaiting; ++failed_) queue_.pop_front();
  wake_.notify_all();
}

Result<> Cluster::send(const PodEvent& event, const PodContainer& pod, double& retry_after) {
  constexpr long kAlreadyThere = 409;
  const auto reply = call("/api/v1/namespaces/" + pod.names.name_space + "/events",
                          {.json = event_json(event, pod, options_.node),
                           .timeout = std::chrono::seconds(stopping_ ? 1 : 5)});
  if (!reply) return tl::unexpected(reply.error());
  retry_after = std::min(reply->retry_after, kLongestRetryAfter);
  if (reply->status / 100 != 2 && reply->status != kAlreadyThere)
    return tl::unexpected(refusal(*reply));
  return {};
}

// An Event waits while its pod is unknown or the server is unavailable. A refusal is final only
// when it is repeated: a server that has just started refuses every request until it has loaded
// RBAC.
void Cluster::post_events() {
  log::Recurring problems;
  double pause = 1;
  std::unique_lock lock(mutex_);
  for (bool last_round = false; !last_round;) {
    wake_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    last_round = stopping_;
    std::deque<Waiting> round = std::exchange(queue_, {});
    lock.unlock();
    bool unavailable = false;
    double retry_after = 0;
    const auto is_done = [&](Waiting& waiting) {
      if (monotonic_seconds() - waiting.since > kGiveUpSeconds) return ++failed_, true;
      const auto pod = pods_.find(waiting.event.subject);
      if (!pod || unavailable) return false;
      const Result<> sent = send(waiting.event, *pod, retry_after);
      if (problems.check(sent ? sent : fail_in("cannot post an Event", sent.error())))
        return ++sent_, true;
      const int status = sent.error().code;
      unavailable = status / 100 != 4 || status == 401 || status == 429;
      if (unavailable || ++waiting.refusals < kMostRefusals) return false;
      return ++failed_, true;
    };
    for (Waiting& waiting : std::exchange(round, {})) {
      if (!is_done(waiting)) round.push_back(std::move(waiting));
    }
    pause = unavailable ? std::min(2 * pause, kLongestRetrySeconds) : 1;
    lock.lock();
    queue_.insert(queue_.begin(), round.begin(), round.end());
    if (!round.empty())
      wake_.wait_for(lock, Seconds(std::max(pause, retry_after)), [&] { return stopping_.load(); });
  }
}

}  // namespace oomcast
