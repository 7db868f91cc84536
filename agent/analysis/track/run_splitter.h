// Splits a command into the trainings that it ran one after another, as a sweep does.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "agent/analysis/track/job_phases.h"

namespace oomcast {

struct Assessment;

// How a job stood at one sample.
struct Condition {
  std::shared_ptr<const Assessment> basis;  // the limit that matters most; null if none is known
  bool growing = false;
  bool own_memory = false;  // `basis` is of the job's processes, under a limit that others share
  double bytes_per_second = 0;  // of the job alone
};

// A process that can be the main one of a run, or a run of several that lived at one time.
struct RunSpan {
  ProcessKey key;  // this, `name` and `condition` are of the largest
  std::string name;
  int64_t size = 0;  // the most anonymous memory
  bool has_workers = false;
  int64_t first_seen_ns = 0;
  int64_t last_seen_ns = 0;
  int64_t began_ns = 0;
  int64_t ended_ns = 0;
  double peak = 0;      // of the whole job in that time
  Condition condition;  // the last before it began to shut down
};

class RunSplitter {
 public:
  // `high` is the job's highest use since the sample before, and `used` its present one. Returns
  // whether the largest main process of that sample has ended.
  bool add(int64_t time_ns, const DomainProcesses& job, double high, double used);

  // Applies to the processes of the last sample.
  void note(const Condition& condition);

  // In order of time.
  [[nodiscard]] std::vector<RunSpan> runs() const;

 private:
  std::map<ProcessKey, RunSpan> live_;
  std::vector<RunSpan> ended_;
};

}  // namespace oomcast
