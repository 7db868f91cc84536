// Makes the report on a recording of one command lead with that command, as its summary does.
#pragma once

#include "agent/analysis/jobs/job_tracker.h"
#include "agent/analysis/timeline/domain_summarizer.h"

namespace oomcast {

class CommandSummarizer {
 public:
  CommandSummarizer(double now, int64_t unix_ns) : alone_(now, unix_ns) {}

  void add(double now, const Snapshot& snapshot, const NodeState& state);

  // Moves the job's own domain to the front of `all`, or adds one for its processes.
  void lead_with_job(RecordingSummary& all) &&;

 private:
  [[nodiscard]] bool is_about_others(const DomainSummary& summary) const;

  JobTracker tracker_;
  DomainSummarizer alone_;
};

}  // namespace oomcast
