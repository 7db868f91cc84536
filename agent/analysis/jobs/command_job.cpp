#include "agent/analysis/jobs/command_job.h"

#include <algorithm>

#include "agent/analysis/judge/advice.h"
#include "agent/analysis/track/keep_largest.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

constexpr size_t kMostEndedInSummary = 4096;
constexpr size_t kMostKillsInSummary = 100;
constexpr int kShutdownSamplesAfterKill = 30;

// Each process is taken to have had its MaxRSS at the same time, as ranks that load a checkpoint
// do. No cgroup around them has held more than its own high-water mark.
double peak_before(const JobView& view, double used) {
  double peak = used;
  for (const Member& member : view.processes.members) {
    const ProcessMemory& memory = member.state->sample.memory;
    peak += static_cast<double>(std::max<int64_t>(memory.max_rss - memory.rss() - memory.swap, 0));
  }
  for (const Domain* domain : view.domains) {
    const DomainSample& sample = domain->track().sample();
    if (sample.highest_charge > 0 && holds_all(sample, view.processes))
      peak = std::min(peak, static_cast<double>(sample.highest_charge + sample.swap));
  }
  return peak;
}

}  // namespace

void CommandJob::add_kill(const KillReport& kill, const SharedAssessment& basis) {
  for (auto* list : {&kills_, &other_kills_})
    std::erase_if(*list, [&](const KillReport& known) { return known.id == kill.id; });
  const bool own = job_.is_victim_of(kill);
  std::vector<KillReport>& kills = own ? kills_ : other_kills_;
  if (kills.size() == kMostKillsInSummary)
    kills.erase(kills.begin() + 1);  // the first kill often causes the others
  kills.push_back(kill);
  if (!own) return;
  job_.add_kill(kill, basis);
  samples_since_kill_ = 0;
}

std::vector<RescueNews> CommandJob::add_rescues(const std::vector<Rescue>& reports) {
  std::vector<RescueNews> news = rescues_.add(reports);
  if (std::ranges::any_of(reports, frees_memory)) job_.note_rescue(rescues_.has_asked());
  return news;
}

// Past the cap, the smallest are dropped, since the summary reports the largest.
void CommandJob::keep_processes(const Snapshot& snapshot, const NodeState& state) {
  state_.processes = state.processes;
  int64_t just_ended = 0;
  for (const ProcessSample& process : snapshot.processes) {
    most_file_ = std::max(most_file_, process.memory.file);
    sampled_max_rss_ = std::max(sampled_max_rss_, process.memory.max_rss);
    just_ended += process.end_ns ? 1 : 0;
  }
  std::vector<ProcessState>& ended = state_.ended;
  ended.insert(ended.end(), state.ended.end() - std::min(just_ended, std::ssize(state.ended)),
               state.ended.end());
  if (ended.size() <= kMostEndedInSummary) return;
  keep_largest(ended, kMostEndedInSummary * 3 / 4, [](auto& p) { return p.sample.memory.max_rss; });
}

// An orphan does not keep the job going. A later step of a Slurm job does.
void CommandJob::follow_top_processes(const Snapshot& snapshot) {
  std::set<ProcessKey> known;
  for (const ProcessState& process : state_.processes) known.insert(process.sample.key);
  const auto before = std::exchange(top_processes_, {});
  for (const ProcessSample& process : snapshot.processes) {  // parents come first
    const bool is_new = known.insert(process.key).second;
    if (!process.end_ns &&
        (is_new ? !known.contains(process.parent) : before.contains(process.key)))
      top_processes_.insert(process.key);
  }
}

void CommandJob::add(const Snapshot& snapshot, const JobView& everyone, const NodeState& state,
                     Inspections& inspections) {
  if (!began_ns_) began_ns_ = snapshot.time_ns;
  unfinished_ = snapshot.next_due_ns > 0;
  job_.add(snapshot, everyone, inspections);
  if (snapshot.attached && !age_at_attach_ && !everyone.processes.members.empty()) {
    age_at_attach_ = to_seconds(snapshot.time_ns - job_.measured().oldest_start_ns);
    earlier_peak_ = peak_before(everyone, job_.measured().peak);
  }
  if (snapshot.attached) follow_top_processes(snapshot);
  state_.time_ns = state.time_ns;
  state_.unix_ns = state.unix_ns;
  state_.health = state.health;
  keep_processes(snapshot, state);
  if (state.new_blame && (!blame_ || state.new_blame->all.total() >= blame_->all.total()))
    blame_ = state.new_blame;

  const bool after_kill = !kills_.empty() && ++samples_since_kill_ <= kShutdownSamplesAfterKill;
  if (!state_.domains.empty() && (job_.is_shutting_down() || after_kill)) return;
  state_.domains = state.domains;
  assessments_.clear();
  for (size_t i = 0; i < state.domains.size(); ++i) {
    const Assessment& known = *assessments_.emplace_back(everyone.domains[i]->assessment());
    if (known.forecast.alarm && job_.is_filled_by_others(known)) crowded_ = state.domains[i];
  }
}

JobSummary CommandJob::summary(const std::optional<Ending>& ending) const {
  JobFacts facts = job_.facts();
  // Polling misses a last rise. Earlier records may be of a mapped file.
  if (ending && ending->max_rss > sampled_max_rss_) {
    double& peak = facts.measured.peak;
    const auto last = static_cast<double>(ending->max_rss - most_file_);
    const auto limit = static_cast<double>(facts.measured.limit);
    peak = std::max(peak, limit > 0 ? std::min(last, limit) : last);
  }
  if (earlier_peak_ > facts.measured.peak) {
    facts.measured.peak = earlier_peak_;
    facts.measured.peak_from_cgroup = false;
  }
  // Of a job that was attached to, it is never known that it has got to its end.
  const bool failed = ending ? ending->status != 0 : unfinished_ || age_at_attach_;
  JobSummary job = judge_job(facts, goes_on() ? JobEnd::to_come
                                    : failed  ? JobEnd::cut_short
                                              : JobEnd::completed);
  if (age_at_attach_) job.attachment = {*age_at_attach_, earlier_peak_, goes_on()};
  job.state = state_;
  job.kills = kills_;
  job.other_kills = other_kills_;
  job.ending = ending;
  job.rescues = rescues();
  job.seconds = to_seconds(state_.time_ns - began_ns_.value_or(0));
  job.blame = !kills_.empty() && kills_.front().blame ? kills_.front().blame : blame_;
  // The cause of a kill already says that others filled its limit.
  if (crowded_ &&
      (kills_.empty() || !job.main || !is_same_domain(crowded_->sample, job.main->sample)))
    job.crowded = crowded_;
  // If there was one process, the kernel's MaxRSS belongs to it.
  if (ending && state_.processes.empty() && state_.ended.size() == 1) {
    int64_t& max_rss = job.state.ended.front().sample.memory.max_rss;
    max_rss = std::max(max_rss, ending->max_rss);
  }
  // The advice for each limit is drawn anew, now that the job's fate is known.
  for (size_t i = 0; i < assessments_.size(); ++i) {
    const Assessment& known = *assessments_[i];
    DomainState& domain = job.state.domains[i];
    if (job.main && !job.main_is_shared && is_same_domain(known.sample, job.main->sample)) {
      domain.forecast = job.main->forecast;
      domain.diagnosis = job.main->diagnosis;
    } else if (!job_.is_filled_by_others(known)) {
      const bool leaks = job.verdict == JobVerdict::growing && known.findings.steady;
      domain.diagnosis =
          conclude(known, leaks || known.forecast.alarm ? JobVerdict::growing : JobVerdict::healthy,
                   job.peak)
              .diagnosis;
    }
  }
  return job;
}

}  // namespace oomcast
