// The HTTP routes. The sampling thread publishes immutable values; requests only read them.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "agent/model/job_record.h"
#include "exporters/http/server.h"
#include "exporters/prometheus/metrics.h"

namespace oomcast {

// Kill reports as JSON, by id.
using ReportTexts = std::map<std::string, std::shared_ptr<const std::string>>;

class Api {
 public:
  // With no new state for `stale_after`, the agent reports itself unhealthy.
  Api(MetricsOptions metrics, std::chrono::nanoseconds stale_after)
      : metrics_(metrics), stale_after_(stale_after) {}

  void publish(std::shared_ptr<const NodeState> state, const AgentStats& stats);
  void publish_reports(ReportTexts reports);
  void publish_jobs(JobRecords jobs);

  // With `only_user`, the JSON routes show that user's jobs alone.
  [[nodiscard]] Response handle(std::string_view path,
                                std::optional<uint32_t> only_user = {}) const;

  // The same, but requests for one route, user and sample share a reply while it is being sent.
  [[nodiscard]] std::shared_ptr<const Response> share(std::string_view path,
                                                      std::optional<uint32_t> only_user = {},
                                                      bool takes_gzip = false) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct View {
    std::shared_ptr<const NodeState> state;
    std::shared_ptr<const ReportTexts> reports = std::make_shared<ReportTexts>();
    JobRecords jobs = std::make_shared<std::vector<JobRecord>>();
    AgentStats stats;
    Clock::time_point published = Clock::now();
  };

  MetricsOptions metrics_;
  std::chrono::nanoseconds stale_after_;
  mutable std::mutex mutex_;
  View view_;
  uint64_t view_version_ = 0;
  mutable std::map<std::tuple<std::string, std::optional<uint32_t>, bool>,
                   std::weak_ptr<const Response>>
      in_flight_;
};

}  // namespace oomcast
