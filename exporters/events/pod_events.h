// Decides which Kubernetes Events to post. docs/kubernetes.md describes them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/model/state.h"

namespace oomcast {

class EventPlanner {
 public:
  explicit EventPlanner(double horizon_seconds) : horizon_(horizon_seconds) {}

  std::vector<PodEvent> plan(const NodeState& state);

  // Events left out by the rate limits.
  [[nodiscard]] int64_t suppressed() const { return suppressed_; }

 private:
  struct Alarmed {
    const DomainState* domain = nullptr;
    std::string cgroup;
    std::string name_space;
  };
  struct Warned {
    std::string cgroup;
    std::string name_space;
    DomainSample domain;
    double job_began = 0;
    double time = 0;  // of the last Event
  };

  [[nodiscard]] std::map<std::string, Alarmed> alarmed_pods(const NodeState& state) const;
  void plan_kills(const NodeState& state);
  void plan_warning(const std::string& pod, const Alarmed& alarmed, const NodeState& state);
  void plan_all_clears(const NodeState& state);
  void add(const std::string& name_space, PodEvent event);

  double horizon_;
  CgroupIdTable ids_;
  bool is_first_plan_ = true;
  double now_ = 0;
  int64_t unix_ns_ = 0;
  std::map<std::string, Warned> warned_;      // by pod
  std::map<std::string, double> busy_until_;  // by budget: when it is whole again
  std::string last_report_;
  std::set<std::string> pods_of_last_report_;
  std::vector<PodEvent> planned_;
  int64_t suppressed_ = 0;
};

}  // namespace oomcast
