// The last steps of a job's summary: its runs, and the limit to ask for.
#pragma once

#include "agent/analysis/jobs/run_splitter.h"
#include "agent/model/job_summary.h"

namespace oomcast {

// A job that uses less than this share of its recent most is shutting down, and keeps its verdict.
inline constexpr double kShutdownShare = 0.9;

// One entry for each span, with the job's kills shared out among them.
std::vector<JobRun> describe_runs(const std::vector<RunSpan>& spans,
                                  const std::vector<KillReport>& kills);

// A limit that holds a job with this peak, and a run that differs a little.
double limit_for_peak(double peak, double slurm_peak);

// Sets what to ask for next time, from the verdict, the peak and the main domain.
void settle_advice(JobSummary& job);

// For a healthy job: what grew for a while is no leak, so nothing is named or guessed at.
void drop_suspicions(DomainState& domain);

}  // namespace oomcast
