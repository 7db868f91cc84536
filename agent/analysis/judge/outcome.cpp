#include "agent/analysis/judge/outcome.h"

#include <algorithm>

namespace oomcast {

// A job's last samples show it shutting down, and say little of how it ran.
bool OutcomeJudge::is_warning_recent() const {
  constexpr size_t kShutdownSamples = 3;
  return warned_ && samples_since_warning_ <= kShutdownSamples;
}

// A job dies of a full /dev/shm before a sample shows it full. The only sign is that the job ends
// when its forecast is due.
bool OutcomeJudge::shm_was_due() const {
  if (!warned_ || !is_warning_recent() || warned_->domain.sample.is().memory) return false;
  const auto& forecast = warned_->domain.forecast.kill;
  return forecast && forecast->seconds <= 1.5 * interval_;
}

void OutcomeJudge::add(double t, double interval, const DomainState& domain) {
  constexpr double kNearPeak = 0.9;
  const auto used = static_cast<double>(domain.sample.used());
  const auto capacity = static_cast<double>(domain.sample.capacity());
  interval_ = interval;
  peak_ = std::max(peak_, used);
  alarmed_ = alarmed_ || domain.forecast.alarm;
  ++samples_since_warning_;
  if (!full_ && warned_ && shm_was_due() &&
      domain.workloads.size() < warned_->domain.workloads.size())
    full_ = warned_;
  if (domain.thrashing) {
    stuck_ = {t, domain};
  } else if (domain.forecast.kill && !domain.forecast.tentative) {
    warned_ = {t, domain};
    samples_since_warning_ = 0;
  } else if (used >= kNearPeak * peak_) {
    unwarned_ = {t, domain};
  }
  // A full /dev/shm and an exceeded advisory limit cause no kill event.
  const bool full = domain.sample.is().memory
                        ? domain.sample.advisory && std::max(used, domain.high) >= capacity
                        : used >= kShmFull * capacity;
  if (full && !full_) full_ = warned_ && is_warning_recent() ? *warned_ : TimedDomain{t, domain};
}

std::pair<Outcome, const std::optional<TimedDomain>&> OutcomeJudge::outcome() const {
  if (full_ || shm_was_due()) return {Outcome::full, full_ ? full_ : warned_};
  if (stuck_) return {Outcome::thrashing, stuck_};
  if (is_warning_recent()) return {Outcome::running_out, warned_};
  return {alarmed_ ? Outcome::withdrawn : Outcome::healthy, unwarned_ ? unwarned_ : warned_};
}

Outcome outcome_of(const JobSummary& job, Outcome of_limit) {
  if (job.verdict == JobVerdict::killed) return Outcome::killed;
  if (of_limit == Outcome::full || of_limit == Outcome::thrashing) return of_limit;
  if (job.is_undecided) return Outcome::incomplete;
  if (job.verdict == JobVerdict::healthy)
    return of_limit == Outcome::withdrawn ? of_limit : Outcome::healthy;
  const bool is_heading = job.main && job.main->forecast.kill && !job.was_rescued;
  return is_heading ? Outcome::running_out : Outcome::growing;
}

}  // namespace oomcast
