// This node's pods, from the API server's watch stream.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "agent/base/error.h"
#include "agent/model/snapshot.h"

namespace oomcast {

struct PodContainer {
  std::string uid;
  Container names;   // `container` is empty until the pod's status lists it
  std::string list;  // of the pod's spec, which has that container: "containers", "initContainers"
  int32_t priority = 0;
  std::string owner;  // "Job/bert"; empty if it has none
  PodLabels labels;
};

// "label_app_kubernetes_io_part_of" for "app.kubernetes.io/partOf", as in kube-state-metrics.
std::string prometheus_label_name(std::string_view key);

// Safe to use from several threads. Times are seconds on any steady clock.
class Pods {
 public:
  // `label_keys` are those of the labels to keep.
  explicit Pods(std::vector<std::string> label_keys = {}) : label_keys_(std::move(label_keys)) {}

  // Takes one line of a watch stream.
  Result<> apply(std::string_view line, double now);

  // Call when a stream opens: it lists every existing pod again, which clears that pod's mark.
  void mark_all_deleted(double now);

  [[nodiscard]] std::optional<PodContainer> find(const CgroupIds& ids) const;

 private:
  struct Pod {
    std::string uid;
    Container names;
    std::map<std::string, std::pair<std::string, std::string>>
        containers;  // names and lists, by id
    int32_t priority = 0;
    std::string owner;
    PodLabels labels;
    std::optional<double> deleted_at;
  };

  void drop_expired(double now);

  const std::vector<std::string> label_keys_;
  mutable std::mutex mutex_;
  std::map<std::string, Pod> pods_;  // by the uid in their cgroup's name
};

}  // namespace oomcast
