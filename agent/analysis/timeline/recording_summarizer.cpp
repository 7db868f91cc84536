#include "agent/analysis/timeline/recording_summarizer.h"

#include <algorithm>
#include <span>

#include "agent/base/units.h"

namespace oomcast {

RecordingSummary summarize_kills(std::vector<KillReport> reports) {
  RecordingSummary all{.domain_count = reports.size()};
  std::ranges::stable_sort(reports, std::greater(), &KillReport::unix_ns);
  for (KillReport& report : reports) {
    if (all.domains.size() < kMostDomains) all.domains.push_back(summarize_kill(std::move(report)));
  }
  return all;
}

void RecordingSummarizer::advance_clock(const NodeState& state) {
  constexpr double kClockStep = 60;
  const double steady = to_seconds(state.time_ns) - to_seconds(time_ns_);
  const double wall = to_seconds(state.unix_ns) - to_seconds(unix_ns_);
  const bool rebooted = steady <= 0 || wall > steady + kClockStep;
  if (samples_++ > 0) now_ += std::max(rebooted ? wall : steady, 1e-3);
  time_ns_ = state.time_ns;
  unix_ns_ = state.unix_ns;
}

void RecordingSummarizer::add(const NodeState& state) {
  const double before = now_;
  advance_clock(state);
  health_ = state.health;
  for (const DomainState& domain : state.domains) {
    const DomainSample& sample = domain.sample;
    domains_.try_emplace({sample.kind, sample.cgroup, sample.id}, now_, unix_ns_)
        .first->second.add(now_, domain, state.processes);
  }
  if (state.own_memory && state.own_memory->sample.limit > 0) {
    if (!own_memory_) own_memory_.emplace(now_, unix_ns_);
    own_memory_->add(now_, *state.own_memory, state.processes);
  }
  std::vector<ProcessKey> ended;
  for (const ProcessState& process : state.ended) {
    ended.push_back(process.sample.key);
    if (std::ranges::binary_search(ended_, process.sample.key)) continue;
    for (auto& [key, summarizer] : domains_) {
      // A domain is no longer listed in the sample in which its last process has ended.
      if (summarizer.last_seen() + 1e-4 >= before) summarizer.add_ended(process);
    }
  }
  std::ranges::sort(ended);
  ended_ = std::move(ended);
  for (const KillReport& report : state.new_reports) add_kill(report);
  if (domains_.size() > state.domains.size() + 2 * kMostDomains) forget_ended_domains();
}

void RecordingSummarizer::add_kill(const KillReport& report) {
  const double when = now_ + to_seconds(report.unix_ns) - to_seconds(unix_ns_);
  const uint64_t id = report.domain ? report.domain->sample.id : 0;
  domains_.try_emplace({report.kind, report.cgroup, id}, when, report.unix_ns)
      .first->second.add_kill(when, report);
}

void RecordingSummarizer::forget_ended_domains() {
  std::multimap<std::tuple<Outcome, double>, decltype(domains_)::iterator> gone;
  for (auto it = domains_.begin(); it != domains_.end(); ++it) {
    if (it->second.last_seen() + 1e-4 < now_) gone.emplace(it->second.rank(), it);
  }
  size_t place = 0;
  for (const auto& [rank, summarizer] : gone) {
    if (place++ < kMostDomains) continue;
    domains_.erase(summarizer);
    ++forgotten_;
  }
}

void RecordingSummarizer::lead_with(const JobSummary& job, RecordingSummary& all) {
  all.job = static_cast<const JobRecord&>(job);
  all.crowded = job.crowded;
  if (!job.main) return;
  const bool killed = job.verdict == JobVerdict::killed;
  auto lead = std::ranges::find_if(all.domains, [&](const DomainSummary& domain) {
    return !job.main_is_shared && domain.basis && killed != domain.kills.empty() &&
           is_same_domain(domain.basis->domain.sample, job.main->sample);
  });
  if (lead == all.domains.end()) {
    if (killed || !own_memory_) return;
    lead = all.domains.insert(lead, std::move(*own_memory_).finish());
    lead->job_only = true;
    ++all.domain_count;
  }
  lead->outcome = outcome_of(job, lead->outcome);
  lead->rescues = job.rescues;
  lead->was_rescued = job.was_rescued;
  if (lead->outcome > Outcome::thrashing)
    lead->basis = {std::min(job.main_time - (to_seconds(job.state.time_ns) - job.seconds),
                            lead->rows.back().t),
                   *job.main};
  if (lead->job_only || (job.peak_from_cgroup && job.main->sample.id == job.limit_id)) {
    lead->fullest *= job.peak / std::max(lead->peak, 1.0);
    lead->peak = job.peak;
  }
  std::rotate(all.domains.begin(), lead, lead + 1);
  for (DomainSummary& other : std::span(all.domains).subspan(1)) {
    for (const DomainState& judged : job.state.domains) {
      if (other.outcome >= Outcome::withdrawn && other.basis &&
          is_same_domain(judged.sample, other.basis->domain.sample))
        other.basis->domain = judged;
    }
  }
}

RecordingSummary RecordingSummarizer::finish(bool whole, const std::optional<JobSummary>& job) && {
  RecordingSummary all{.recorded = true, .health = health_, .samples = samples_};
  all.domain_count = domains_.size() + forgotten_;
  std::multimap<std::tuple<Outcome, double>, DomainSummarizer*> ranked;
  for (auto& [key, domain] : domains_) ranked.emplace(domain.rank(), &domain);
  for (const auto& [rank, domain] : ranked) {
    if (all.domains.size() < kMostDomains) all.domains.push_back(std::move(*domain).finish());
  }
  if (job) lead_with(*job, all);
  for (DomainSummary& domain : all.domains) {
    if (!whole) domain.outcome = std::min(domain.outcome, Outcome::incomplete);
  }
  return all;
}

}  // namespace oomcast
