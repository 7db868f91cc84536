// Watches a job that is running already, for `oomcast watch`.
#pragma once

#include "agent/launch/job_watch.h"
#include "agent/monitor/running_job.h"

namespace oomcast {

// Returns after the summary, once the job has ended or a signal has asked oomcast to end.
Result<> attach_to_job(const JobQuery& query, const JobOptions& options);

}  // namespace oomcast
