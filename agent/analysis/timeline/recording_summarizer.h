// Summarizes every domain of a recording, and keeps those with the worst outcomes.
#pragma once

#include "agent/analysis/timeline/domain_summarizer.h"
#include "agent/model/state.h"

namespace oomcast {

inline constexpr size_t kMostDomains = 24;

RecordingSummary summarize_kills(std::vector<KillReport> reports);

class RecordingSummarizer {
 public:
  void add(const NodeState& state);
  void add_kill(const KillReport& report);

  // Unless the recording is `whole`, no domain counts as having had room. If it is of one command,
  // the limit that decided that `job`'s verdict comes first.
  RecordingSummary finish(bool whole = true, const std::optional<JobSummary>& job = {}) &&;

 private:
  void advance_clock(const NodeState& state);
  void forget_ended_domains();
  void lead_with(const JobSummary& job, RecordingSummary& all);

  int64_t samples_ = 0;
  double now_ = 0;  // seconds that only go forward, across reboots too
  int64_t time_ns_ = 0;
  int64_t unix_ns_ = 0;
  SourceHealth health_;
  std::vector<ProcessKey> ended_;  // sorted
  std::map<std::tuple<DomainKind, std::string, uint64_t>, DomainSummarizer> domains_;
  size_t forgotten_ = 0;
  std::optional<DomainSummarizer> own_memory_;
};

}  // namespace oomcast
