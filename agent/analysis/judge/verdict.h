// Decides a job's verdict and what it should ask for. Every command that sums a job up calls this.
#pragma once

#include "agent/analysis/judge/assessment.h"
#include "agent/analysis/track/run_splitter.h"
#include "agent/model/job_summary.h"

namespace oomcast {

// How a running job stands. `own` is its own memory, and `filled` are the limits above it that no
// one else is filling. `persists`: it has been growing for most of the last third of its life.
Condition judge_condition(const Condition& own, const std::vector<SharedAssessment>& filled,
                          bool persists);

// A kill of one of the job's processes.
struct JobKill {
  ProcessKey victim;
  Killer killer = Killer::kernel;
  SharedAssessment basis;  // of what ran out; null if that was not watched
};

// All that was measured over a job's life.
struct JobFacts {
  JobRecord measured;                // with no conclusions
  std::optional<JobRecord> earlier;  // from before a restart of the agent, or an earlier Slurm step
  Condition last;                    // before it began to shut down
  std::optional<Condition> rescued;  // before a rescue kept it from running out
  std::vector<RunSpan> runs;
  std::vector<JobKill> kills;
  double node_bytes = 0;
};

enum class JobEnd : uint8_t {
  completed,
  cut_short,  // by an error, or it is not known how
  to_come,
};

// Sets the record, `main` and `runs`.
JobSummary judge_job(const JobFacts& facts, JobEnd end = JobEnd::completed);

}  // namespace oomcast
