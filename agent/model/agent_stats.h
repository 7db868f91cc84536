// Values that come from the agent's own work, not from the analysis.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "agent/model/cgroup_ids.h"

namespace oomcast {

// A Kubernetes Event for a pod, and for its container if `subject` names one.
struct PodEvent {
  CgroupIds subject;
  std::string reason;
  std::string message;
  bool warning = true;
  int64_t unix_ns = 0;
};

struct ClusterStats {
  bool connected = false;
  int64_t events_sent = 0;
  int64_t events_failed = 0;
  int64_t events_suppressed = 0;
};

struct WebhookStats {
  int64_t posts_sent = 0;
  int64_t posts_failed = 0;
  int64_t notices_dropped = 0;
};

// What the probes cost the processes that set them off.
struct ProbeCost {
  double cpu_seconds = 0;    // an estimate, from the number of times that they ran
  double cow_seconds = 0;    // for how long the COW hooks have been attached
  bool cow_sampled = false;  // they are attached for only part of the time
};

// The agent's own figures, which are no part of the analysis.
struct AgentStats {
  std::string version;
  int64_t samples = 0;
  int64_t failed_samples = 0;
  int64_t failed_writes = 0;
  double sample_seconds = 0;
  double cpu_seconds = 0;
  int64_t resident_bytes = 0;
  int64_t map_bytes = 0;
  ProbeCost probes;
  std::optional<ClusterStats> cluster;
  std::optional<WebhookStats> webhook;
  int64_t failed_reloads = 0;
  std::optional<int64_t> certificate_expiry;  // in seconds since 1970
};

}  // namespace oomcast
