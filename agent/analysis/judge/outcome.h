// Decides how a domain in which nothing was killed fared over a whole recording.
#pragma once

#include "agent/model/job_summary.h"
#include "agent/model/recording_summary.h"

namespace oomcast {

class OutcomeJudge {
 public:
  // `interval` is the usual time between two samples.
  void add(double t, double interval, const DomainState& domain);

  // With the sample that decides it.
  [[nodiscard]] std::pair<Outcome, const std::optional<TimedDomain>&> outcome() const;

 private:
  [[nodiscard]] bool is_warning_recent() const;
  [[nodiscard]] bool shm_was_due() const;

  std::optional<TimedDomain> unwarned_, warned_, stuck_, full_;
  size_t samples_since_warning_ = 0;
  bool alarmed_ = false;  // at any sample
  double peak_ = 0;
  double interval_ = 0;
};

// The outcome of the limit that a job's verdict rests on.
Outcome outcome_of(const JobSummary& job, Outcome of_limit);

}  // namespace oomcast
