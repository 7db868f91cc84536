#include "agent/analysis/jobs/job_tracker.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "agent/analysis/jobs/conclusions.h"
#include "agent/analysis/track/keep_largest.h"
#include "agent/analysis/track/process_track.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

constexpr size_t kMostEndedJobs = 4096;
constexpr size_t kMostKills = 100;
constexpr size_t kRecentSamples = 10;  // over which kShutdownShare is measured
constexpr int kShutdownSamplesAfterKill = 30;

// Sorts first a domain that is stuck or runs out soonest; else the one with the least headroom,
// where a /dev/shm with no growth comes last.
auto urgency(const DomainState& domain) {
  const auto& kill = domain.forecast.kill;
  const bool idle_shm =
      domain.sample.kind == DomainKind::shm && domain.diagnosis.cause == Cause::none;
  return std::tuple(!domain.thrashing, !is_running_out(domain),
                    kill ? kill->seconds : std::numeric_limits<double>::infinity(), idle_shm,
                    domain.sample.headroom());
}

const DomainState* most_urgent(const NodeState& state, const auto& counts) {
  const DomainState* found = nullptr;
  for (const DomainState& domain : state.domains) {
    if (counts(domain) && (found == nullptr || urgency(domain) < urgency(*found))) found = &domain;
  }
  return found;
}

}  // namespace

Standing JobTracker::standing_at(const NodeState& state) const {
  const DomainState* nearest = most_urgent(
      state, [&](const DomainState& domain) { return !share_.is_filled_by_others(domain); });
  if (nearest != nullptr && is_running_out(*nearest, own_.persists())) {
    DomainState domain = *nearest;
    double& rate = domain.forecast.bytes_per_second;
    if (!share_.is_own(domain.sample) && domain.diagnosis.growth.neighbours > 0 &&
        own_.bytes_per_second() > 0)
      rate = std::min(rate, own_.bytes_per_second());
    return {std::move(domain), true};
  }
  for (const DomainState& domain : state.domains) {
    if (domain.forecast.until_job_ends && share_.is_own(domain.sample) &&
        domain.diagnosis.cause != Cause::none)
      return {domain, true};
  }
  const DomainState& alone = own_.alone();
  if (!share_.is_own(alone.sample) && is_running_out(alone, own_.persists())) return {alone, true};
  if (auto leak = own_.leak()) return {std::move(leak), true};
  if (nearest != nullptr &&
      (share_.is_own(nearest->sample) ||
       (nearest->sample.kind == DomainKind::shm && nearest->diagnosis.cause != Cause::none)))
    return {*nearest};
  return alone.sample.limit > 0 ? Standing{alone} : Standing{};
}

// Past the cap, the smallest are dropped, since the summary reports the largest.
void JobTracker::keep_ended(const Snapshot& snapshot, const NodeState& state) {
  std::vector<ProcessState>& ended = so_far_.state.ended;
  // `state.ended` also lists processes that ended earlier, so only its last entries are new.
  const auto just_ended =
      std::ranges::count_if(snapshot.processes, [](auto& p) { return p.end_ns.has_value(); });
  ended.insert(ended.end(), state.ended.end() - std::min(just_ended, std::ssize(state.ended)),
               state.ended.end());
  if (ended.size() <= kMostEndedJobs) return;
  keep_largest(ended, kMostEndedJobs * 3 / 4, [](auto& p) { return p.sample.memory.max_rss; });
}

// Returns how far a process rose above its present size since the last sample.
double JobTracker::add_peaks(const Snapshot& snapshot) {
  double unseen = 0;
  double summed = 0;
  const auto before = std::exchange(counters_, {});
  for (const ProcessSample& process : snapshot.processes) {
    most_file_ = std::max(most_file_, process.memory.file);
    if (process.end_ns) continue;
    if (const auto last = before.find(process.key); last != before.end()) {
      const auto& [max_rss, faults] = last->second;
      unseen =
          std::max(unseen, static_cast<double>(peak_between_samples(max_rss, faults, process)));
    }
    summed += static_cast<double>(process.memory.rss());
    counters_[process.key] = {process.memory.max_rss, process.minor_faults};
    sampled_max_rss_ = std::max(sampled_max_rss_, process.memory.max_rss);
  }
  so_far_.summed_rss = std::max(so_far_.summed_rss, summed);
  return unseen;
}

void JobTracker::add_kills(const NodeState& state) {
  for (const KillReport& report : state.new_reports) {
    for (auto* list : {&so_far_.kills, &so_far_.other_kills})
      std::erase_if(*list, [&](const KillReport& known) { return known.id == report.id; });
    const bool own = share_.is_own(report);
    std::vector<KillReport>& kills = own ? so_far_.kills : so_far_.other_kills;
    if (kills.size() == kMostKills)
      kills.erase(kills.begin() + 1);  // the first kill often causes the others
    kills.push_back(report);
    if (own) samples_since_kill_ = 0;
  }
}

void JobTracker::add_standing(const NodeState& state, double used, double unseen) {
  recent_use_.push_back(used);
  if (recent_use_.size() > kRecentSamples) recent_use_.pop_front();
  const auto is_running_over = [&](size_t samples) {
    const auto from =
        recent_use_.end() - static_cast<int64_t>(std::min(samples, recent_use_.size()));
    return !state.processes.empty() &&
           used >= kShutdownShare * *std::max_element(from, recent_use_.end());
  };
  const bool run_is_running = is_running_over(++samples_of_run_);
  if (run_is_running || !standing_)
    standing_ = std::make_shared<const Standing>(standing_at(state));
  splitter_.note(used + unseen, run_is_running ? standing_ : nullptr);

  const bool running = is_running_over(kRecentSamples);
  const bool after_kill =
      !so_far_.kills.empty() && ++samples_since_kill_ <= kShutdownSamplesAfterKill;
  if ((running && !after_kill) || so_far_.state.domains.empty())
    so_far_.state.domains = state.domains;
  if (!running) return;

  // An estimate counts while it stands, and an alarm for good.
  const DomainState* crowded = most_urgent(state, [&](const DomainState& domain) {
    return is_running_out(domain) && share_.is_filled_by_others(domain);
  });
  if (!so_far_.crowded || !so_far_.crowded->forecast.alarm ||
      (crowded != nullptr && crowded->forecast.alarm))
    so_far_.crowded = crowded != nullptr ? std::optional(*crowded) : std::nullopt;
}

void JobTracker::add(const Snapshot& snapshot, const NodeState& state) {
  if (!began_ns_) began_ns_ = snapshot.time_ns;
  so_far_.seconds = to_seconds(snapshot.time_ns - *began_ns_);
  share_.add(snapshot, state);
  if (splitter_.add(state)) {  // a run has ended, and says nothing about the next
    own_ = {};
    samples_of_run_ = 0;
  }
  if (const auto use = share_.use(snapshot)) own_.add(snapshot, *use);

  const double unseen = add_peaks(snapshot);
  const auto in_tree = static_cast<double>(use_of_tree(snapshot).used());
  const auto& cgroup = share_.own_cgroup();
  const double used = cgroup ? static_cast<double>(cgroup->used()) : in_tree;
  tree_peak_ = std::max(tree_peak_, in_tree + unseen);
  so_far_.peak = cgroup ? std::max(so_far_.peak, used + unseen) : tree_peak_;

  for (const DomainSample& domain : snapshot.domains) {
    if (domain.kind == DomainKind::job)
      so_far_.slurm_peak =
          std::max(so_far_.slurm_peak, static_cast<double>(domain.used()) + unseen);
  }

  add_kills(state);
  if (const auto& blame = state.new_blame) {
    if (!so_far_.blame || blame->all.total() >= so_far_.blame->all.total()) so_far_.blame = blame;
  }
  add_standing(state, used, unseen);
  NodeState& kept = so_far_.state;
  kept.time_ns = state.time_ns;
  kept.unix_ns = state.unix_ns;
  kept.health = state.health;
  kept.processes = state.processes;
  keep_ended(snapshot, state);
}

void JobTracker::settle_peak(JobSummary& job) const {
  if (const auto& ending = job.ending) {
    // Only a rise after the last sample is new here. Earlier records may be of a mapped file.
    if (ending->max_rss > sampled_max_rss_)
      job.peak = std::max(job.peak, static_cast<double>(ending->max_rss - most_file_));
    // Polling misses a last rise. If there was one process, the kernel's MaxRSS belongs to it.
    if (job.state.processes.empty() && job.state.ended.size() == 1) {
      int64_t& max_rss = job.state.ended.front().sample.memory.max_rss;
      max_rss = std::max(max_rss, ending->max_rss);
    }
  }
  const auto& cgroup = share_.own_cgroup();
  job.peak_from_cgroup = cgroup.has_value();
  if (!cgroup) return;
  double at_kill = 0;
  for (const KillReport& kill : job.kills) {
    if (kill.killer == Killer::kernel && kill.kind == DomainKind::cgroup &&
        is_within(kill.cgroup, cgroup->cgroup))
      at_kill = std::max(at_kill, static_cast<double>(kill.limit));
  }
  const auto capacity = static_cast<double>(cgroup->limit + cgroup->swap_limit);
  job.peak = std::min(std::max(job.peak, at_kill), capacity);
  for (JobRun& run : job.runs)
    run.peak =
        std::min(std::max(run.peak, run.verdict == JobVerdict::killed ? at_kill : 0), capacity);
}

// The worst run decides: the last that was killed or grew, else the largest.
void JobTracker::settle_verdict(JobSummary& job) const {
  const std::vector<RunSpan> spans = splitter_.runs();
  if (spans.size() > 1) job.runs = describe_runs(spans, job.kills);
  const Standing* worst = standing_.get();
  double largest = 0;
  for (const RunSpan& span : spans) {
    if (!span.standing || worst == nullptr) continue;
    if (span.standing->growing || (!worst->growing && span.peak >= largest))
      worst = span.standing.get();
    largest = std::max(largest, span.peak);
  }
  if (worst != nullptr) job.main = worst->domain;
  if (!job.kills.empty()) {
    const KillReport& last = job.kills.back();
    job.verdict = JobVerdict::killed;
    if (last.domain) job.main = last.domain;
    if (last.blame) job.blame = last.blame;
    // The cause of the kill already says that others filled this limit.
    if (job.crowded && job.crowded->sample.kind == last.kind &&
        job.crowded->sample.cgroup == last.cgroup)
      job.crowded.reset();
  } else if (worst != nullptr && worst->growing) {
    job.verdict = JobVerdict::growing;
  } else {
    if (job.main) drop_suspicions(*job.main);
    for (DomainState& domain : job.state.domains) {
      if (!share_.is_filled_by_others(domain)) drop_suspicions(domain);
    }
  }
}

JobSummary JobTracker::summary(const std::optional<Ending>& ending) const {
  JobSummary job = so_far_;
  job.ending = ending;
  settle_verdict(job);
  settle_peak(job);
  settle_advice(job);
  return job;
}

}  // namespace oomcast
