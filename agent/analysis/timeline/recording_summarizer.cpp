#include "agent/analysis/timeline/recording_summarizer.h"

#include <algorithm>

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

void RecordingSummarizer::add(const Snapshot& snapshot, const NodeState& state) {
  const bool running = snapshot.next_due_ns > 0;  // only `run` records when a sample is due
  const bool first = samples_ == 0;
  const bool appended = !first && ((running && !unfinished_) || state.time_ns < time_ns_);
  unfinished_ = running;
  add(state);
  if (first && running) command_.emplace(now_, unix_ns_);
  if (appended) command_.reset();
  if (command_) command_->add(now_, snapshot, state);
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

RecordingSummary RecordingSummarizer::finish(bool whole) && {
  RecordingSummary all{.recorded = true, .health = health_, .samples = samples_};
  all.domain_count = domains_.size() + forgotten_;
  std::multimap<std::tuple<Outcome, double>, DomainSummarizer*> ranked;
  for (auto& [key, domain] : domains_) ranked.emplace(domain.rank(), &domain);
  for (const auto& [rank, domain] : ranked) {
    if (all.domains.size() < kMostDomains) all.domains.push_back(std::move(*domain).finish());
  }
  if (command_) std::move(*command_).lead_with_job(all);
  for (DomainSummary& domain : all.domains) {
    if (!whole || unfinished_) domain.outcome = std::min(domain.outcome, Outcome::incomplete);
  }
  return all;
}

}  // namespace oomcast
