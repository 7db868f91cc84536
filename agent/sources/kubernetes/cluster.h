// The client of the API server. All requests run on its two threads: one watches this node's pods
// and one posts Events.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "agent/model/state.h"
#include "agent/net/http_client.h"
#include "agent/sources/kubernetes/pods.h"

namespace oomcast {

struct KubernetesOptions {
  std::string node;  // empty outside Kubernetes
  std::string api;   // empty for the address that every pod is given
  std::string credentials = "/var/run/secrets/kubernetes.io/serviceaccount";
  bool events = true;
  std::vector<std::string> pod_labels;  // the keys of those to export
};

class Cluster {
 public:
  // Fails only on settings that can never work, not on a server that is unreachable.
  static Result<std::unique_ptr<Cluster>> start(KubernetesOptions options);
  explicit Cluster(KubernetesOptions options);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  // None of these waits for the server.
  void name_containers(Snapshot& snapshot) const;
  void post(std::vector<PodEvent> events);
  [[nodiscard]] ClusterStats stats() const;

 private:
  struct Waiting {
    PodEvent event;
    double since = 0;
    int refusals = 0;
  };

  Result<HttpReply> call(const std::string& path, HttpRequest request) const;
  Result<> watch_once(double& retry_after);
  void watch_pods();
  Result<> send(const PodEvent& event, const PodContainer& pod, double& retry_after);
  void post_events();

  KubernetesOptions options_;
  Pods pods_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> connected_ = false;
  std::atomic<int64_t> sent_ = 0;
  std::atomic<int64_t> failed_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Waiting> queue_;
  std::thread watcher_;
  std::thread poster_;
};

}  // namespace oomcast
