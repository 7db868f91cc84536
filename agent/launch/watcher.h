// The process that samples, warns and writes the summary for `oomcast run`.
#pragma once

#include "agent/launch/save_trigger.h"
#include "agent/launch/supervisor.h"
#include "agent/monitor/notifier.h"
#include "agent/sources/sampler.h"

namespace oomcast {

struct RunOptions {
  int64_t memory_limit = 0;
  std::string record;
  int64_t record_limit = 0;
  std::string summary;
  std::chrono::nanoseconds interval = std::chrono::seconds(1);
  SourceChoice source = SourceChoice::best;
  SaveOptions save;
  std::optional<int> restarts;
  bool quiet = false;
  bool stacks = false;
  std::string folded;
  Webhook webhook;
  HttpClient webhook_client = nullptr;
};

// `cgroup` is where the command will run. Unless `enforced`, the memory limit is advisory: it is
// used for the forecast only. `status_fd` is from open_status_file().
void watch_job(const RunOptions& options, const std::string& cgroup, bool enforced, int status_fd,
               const SupervisorLink& link);

}  // namespace oomcast
