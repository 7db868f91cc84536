#include "agent/analysis/analyzer.h"

#include <algorithm>
#include <set>
#include <utility>

#include "agent/analysis/judge/advice.h"
#include "agent/analysis/judge/time_limit.h"
#include "agent/analysis/track/duties.h"
#include "agent/analysis/track/placement.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kKeepVictimsNs = 60 * kSecond;
// A kill can empty a domain a sample before its event is read.
constexpr double kKeepDomainsSeconds = 10;
constexpr size_t kMostEndedProcesses = 1024;

// A trainer, a launcher, or the top of a matched tree.
bool is_main(const ProcessState& process, const std::map<ProcessKey, ProcessTrack>& watched) {
  const Role role = process.identity.role;
  return role == Role::trainer || role == Role::launcher ||
         (role == Role::other && !watched.contains(process.sample.parent));
}

DomainProcesses inside(const DomainSample& domain, const DomainProcesses& everyone) {
  DomainProcesses found = everyone.without_processes(false);
  found.members.reserve(everyone.members.size());
  const auto is_in = [&](const Member& member) { return contains(domain, member.state->sample); };
  std::ranges::copy_if(everyone.members, std::back_inserter(found.members), is_in);
  std::ranges::copy_if(everyone.ended, std::back_inserter(found.ended),
                       [&](auto& ended) { return contains(domain, *ended.sample); });
  if (!domain.advisory)
    std::ranges::copy_if(everyone.neighbours, std::back_inserter(found.neighbours), is_in);
  return found;
}

}  // namespace

Analyzer::Analyzer(SavedHistory saved)
    : keep_ended_ns_(saved.keep_ended_ns),
      time_ns_(saved.time_ns),
      identities_(std::move(saved.identities)),
      workloads_(std::move(saved.workloads)),
      victims_(std::move(saved.recent_victims)),
      inspections_{Censuses(std::move(saved.censuses)), StackCaptures(std::move(saved.captures))} {
  for (const auto& [sample, identity] : saved.ended) ended_.push_back({sample, identity});
  DomainProcesses everyone;
  processes_.reserve(saved.live.size());
  for (const auto& [sample, identity] : saved.live) {
    const SavedProcessHistory& history = saved.processes[sample.key];
    if (history.points.empty()) continue;
    const ProcessTrack& track = process_tracks_[sample.key] = {history, sample.key.pid};
    processes_.push_back({sample, identity, track.rss_trend()});
    everyone.members.push_back(
        {&processes_.back(), &track, is_main(processes_.back(), process_tracks_)});
  }
  assign_duties(everyone.members);
  for (const auto& [key, history] : saved.processes) {  // adds the neighbours
    if (!history.points.empty()) process_tracks_.try_emplace(key, history, key.pid);
  }
  for (const SavedDomainHistory& history : saved.domains) {
    const DomainSample& domain = history.sample;
    if (history.points.empty()) continue;
    domains_[{domain.kind, domain.cgroup, domain.id}] = {history, inside(domain, everyone),
                                                         inspections_};
  }
}

void Analyzer::resume_from(SavedHistory saved) {
  auto command = saved.time_ns >= time_ns_ ? std::move(command_) : std::nullopt;
  *this = Analyzer(std::move(saved));
  command_ = std::move(command);
}

SavedHistory Analyzer::history() const {
  SavedHistory saved{.time_ns = time_ns_,
                     .keep_ended_ns = keep_ended_ns_,
                     .identities = identities_.saved(),
                     .workloads = workloads_.states(),
                     .recent_victims = victims_,
                     .captures = inspections_.captures.saved(),
                     .censuses = inspections_.censuses.saved()};
  for (const ProcessState& p : processes_) saved.live.push_back({p.sample, p.identity});
  for (const ProcessState& p : ended_) saved.ended.push_back({p.sample, p.identity});
  for (const auto& [key, track] : process_tracks_) saved.processes[key] = track.saved();
  for (const auto& [key, track] : domains_) saved.domains.push_back(track.saved());
  return saved;
}

NodeState Analyzer::add(const Snapshot& snapshot, std::span<const SkippedSample> skipped) {
  before_ns_ = time_ns_ > 0 ? time_ns_ : snapshot.time_ns;
  time_ns_ = snapshot.time_ns;
  const std::vector<Identity>& identities = identities_.identify(snapshot, processes_);
  NodeState state{
      .time_ns = snapshot.time_ns, .unix_ns = snapshot.unix_ns, .health = snapshot.health};
  state.new_blame = inspections_.captures.add(snapshot, identities);
  inspections_.censuses.add(snapshot);
  workloads_.add_processes(snapshot, identities);
  state.new_reports = report_kills(snapshot, identities);
  if (command_) state.new_rescues = command_->add_rescues(snapshot.rescues);
  if (std::ranges::any_of(snapshot.rescues, frees_memory)) {
    for (auto& [key, domain] : domains_) domain.begin_after_rescue();
  }
  JobView everyone{track_processes(snapshot, identities)};
  everyone.processes.skipped = skipped;
  everyone.domains = assess_domains(snapshot, everyone.processes);
  state.domains = judge_domains(snapshot);
  workloads_.add_domains(snapshot, state.domains);
  forget_the_old();
  state.processes = processes_;
  state.ended = ended_;
  state.workloads = workloads_.states();
  state.cgroup_ids = snapshot.cgroup_ids;
  if (ledger_) ledger_->add(snapshot, everyone, inspections_);
  if (!command_) return state;
  everyone.processes.neighbours.clear();
  everyone.processes.are_one_job = true;
  command_->add(snapshot, everyone, state, inspections_);
  const DomainTrack& own = command_->job().own_memory().track();
  state.own_memory = {.sample = own.sample(),
                      .forecast = {.kill = own.points().back().forecast, .tentative = true},
                      .high = own.last_high()};
  return state;
}

std::optional<KillReport> Analyzer::presume_kill(const Snapshot& last) const {
  constexpr double kIntervals = 3;  // sampling falters as the limit nears
  constexpr double kNearlyFull = 0.02;
  const double interval = to_seconds(last.next_due_ns - last.time_ns);
  for (const auto& [key, watched] : domains_) {
    const Assessment& domain = *watched.assessment();
    const auto& [kill, victim] = std::tie(domain.forecast.kill, domain.forecast.victim);
    const bool due = (kill && kill->earliest <= kIntervals * interval) || domain.thrashing ||
                     static_cast<double>(domain.sample.headroom()) <
                         kNearlyFull * static_cast<double>(domain.sample.limit);
    if (!due || !victim || domain.sample.advisory ||
        watched.track().points().back().t < to_seconds(time_ns_))
      continue;
    const auto found =
        std::ranges::find(processes_, victim->pid, [](auto& p) { return p.sample.key.pid; });
    if (found == processes_.end()) continue;
    std::vector<KillReport> reports;
    KillReporter().add(last,
                       {.time_ns = last.next_due_ns,
                        .domain = key.kind,
                        .cgroup = key.cgroup,
                        .group = true,
                        .killer = domain.sample.killer},
                       *found, &watched, processes_, reports);
    reports.front().witness = Witness::silence;
    reports.front().blame = inspections_.captures.explain(reports.front());
    return reports.front();
  }
  return std::nullopt;
}

// Of two cgroups that had the same path, the one seen last.
Domain* Analyzer::domain_of(const KillEvent& kill) {
  Domain* found = nullptr;
  for (auto& [key, watched] : domains_) {
    if (key.kind != kill.domain || key.cgroup != kill.cgroup || watched.track().sample().advisory ||
        (kill.domain_id != 0 && key.id != kill.domain_id))
      continue;
    if (found == nullptr || watched.track().points().back().t > found->track().points().back().t)
      found = &watched;
  }
  return found;
}

std::vector<KillReport> Analyzer::report_kills(const Snapshot& snapshot,
                                               const std::vector<Identity>& identities) {
  std::vector<KillReport> reports;
  // A victim can be slow to free its memory, as under CUDA, and the kernel then takes another. All
  // kills of one sample therefore come under the same alarm.
  std::set<Domain*> ended_growth;
  for (const KillEvent& kill : snapshot.kills) {
    if (!victims_.emplace(kill.victim.key, kill.time_ns).second) continue;
    ProcessState victim{.sample = kill.victim, .identity = {placement_of(kill.victim, snapshot)}};
    const auto& listed = snapshot.processes;
    const auto found = std::ranges::find(listed, kill.victim.key, &ProcessSample::key);
    if (found != listed.end()) {
      victim.identity = identities[static_cast<size_t>(found - listed.begin())];
    } else {  // exits and kills come through different rings, so the exit can be read first
      const auto key_of = [](const ProcessState& process) { return process.sample.key; };
      const auto ended = std::ranges::find(ended_, kill.victim.key, key_of);
      if (ended != ended_.end()) victim.identity = ended->identity;
    }

    Domain* watched = domain_of(kill);
    reporter_.add(snapshot, kill, victim, watched, processes_, reports);
    KillReport& report = reports.back();
    report.blame = inspections_.captures.explain(report);
    workloads_.add_kill(snapshot, kill, report);
    const SharedAssessment basis = watched != nullptr ? watched->assessment() : nullptr;
    if (ledger_) ledger_->add_kill(report, basis);
    if (command_) command_->add_kill(report, basis);
    if (watched == nullptr) continue;
    // A pod and its container often have one limit, and so ran out together.
    for (auto& [key, other] : domains_) {
      const DomainSample& domain = other.track().sample();
      const bool twin = key.kind == kill.domain && contains(domain, kill.victim) &&
                        domain.capacity() == watched->track().sample().capacity();
      // The kill ends the growth under every limit above the victim, if another killer chose it.
      const bool relieved =
          kill.killer != Killer::kernel && !domain.is().whole_node && contains(domain, kill.victim);
      if (twin || relieved || &other == watched) ended_growth.insert(&other);
    }
  }
  for (Domain* domain : ended_growth) domain->begin_job(to_seconds(time_ns_));
  return reports;
}

DomainProcesses Analyzer::track_processes(const Snapshot& snapshot,
                                          const std::vector<Identity>& identities) {
  std::set<ProcessKey> sharing;
  std::set<ProcessKey> lost_a_child;
  for (const ProcessSample& sample : snapshot.processes) {
    if (sample.facts.forked) (sample.end_ns ? lost_a_child : sharing).insert(sample.parent);
  }

  std::map<ProcessKey, ProcessTrack> tracks;
  const auto carry_over = [&](const ProcessSample& sample) -> ProcessTrack& {
    auto known = process_tracks_.extract(sample.key);
    ProcessTrack& track = (known ? tracks.insert(tracks.end(), std::move(known))
                                 : tracks.try_emplace(tracks.end(), sample.key))
                              ->second;
    const bool copies_freed = !sample.facts.forked &&
                              (!sharing.contains(sample.key) || lost_a_child.contains(sample.key));
    track.add(to_seconds(time_ns_), to_seconds(before_ns_), sample, copies_freed);
    return track;
  };

  DomainProcesses everyone;
  // Members point into it. Writing over the last sample's entries reuses their strings.
  processes_.resize(snapshot.processes.size());
  everyone.members.reserve(processes_.size());
  for (size_t i = 0; i < snapshot.processes.size(); ++i) {
    const ProcessSample& sample = snapshot.processes[i];
    if (sample.end_ns) {
      ended_.push_back({.sample = sample, .identity = identities[i]});
      const auto last = process_tracks_.find(sample.key);
      everyone.ended.push_back(
          {&sample, &identities[i],
           (last != process_tracks_.end() ? last->second : ProcessTrack()).last_peak(sample)});
      continue;
    }
    const ProcessTrack& track = carry_over(sample);
    ProcessState& process = processes_[everyone.members.size()];
    process.sample = sample;
    process.identity = identities[i];
    process.rss_trend = track.rss_trend();
    everyone.members.push_back({&process, &track, is_main(process, tracks)});
  }
  processes_.resize(everyone.members.size());
  assign_duties(everyone.members);
  neighbours_.clear();
  neighbours_.reserve(snapshot.neighbours.size());
  for (const ProcessSample& sample : snapshot.neighbours) {
    neighbours_.push_back({.sample = sample, .identity = {placement_of(sample, snapshot)}});
    everyone.neighbours.push_back({&neighbours_.back(), &carry_over(sample)});
  }
  process_tracks_ = std::move(tracks);
  for (const DomainSample& domain : snapshot.domains) {
    if (!domain.is().whole_node) continue;
    const int64_t before = std::exchange(huge_page_faults_, domain.huge_page_faults);
    everyone.huge_page_bytes =
        before >= 0 ? 2 * kMiB * static_cast<double>(huge_page_faults_ - before) : 0;
    everyone.node_bytes = static_cast<double>(domain.limit);
  }
  return everyone;
}

std::vector<const Domain*> Analyzer::assess_domains(const Snapshot& snapshot,
                                                    const DomainProcesses& everyone) {
  std::vector<DomainGrowth> growths;
  std::vector<std::pair<Domain*, DomainProcesses>> listed;
  for (const DomainSample& sample : snapshot.domains) {
    auto& [domain, processes] = listed.emplace_back(
        &domains_[{sample.kind, sample.cgroup, sample.id}], inside(sample, everyone));
    processes.seconds_left = seconds_to_time_limit(processes.members, snapshot);
    domain->measure(to_seconds(time_ns_), sample, processes);
    growths.push_back(domain->project(processes, inspections_.censuses));
  }
  std::vector<bool> shielded(growths.size());
  for (size_t i = 0; i < growths.size(); ++i) shielded[i] = is_shielded(growths[i], growths);
  std::vector<const Domain*> assessed;
  for (const auto& [domain, processes] : listed) {
    domain->assess(processes, inspections_, shielded[assessed.size()]);
    assessed.push_back(domain);
  }
  return assessed;
}

std::vector<DomainState> Analyzer::judge_domains(const Snapshot& snapshot) {
  const auto domain_for = [&](const DomainSample& sample) -> Domain& {
    return domains_.at({sample.kind, sample.cgroup, sample.id});
  };
  std::vector<DomainState> states(snapshot.domains.size());
  std::ranges::transform(snapshot.domains, states.begin(),
                         [&](auto& sample) { return conclude(*domain_for(sample).assessment()); });
  for (DomainState& state : states) {
    auto [news, at_risk] = domain_for(state.sample).news().judge(state, to_seconds(time_ns_));
    // A kill ends an alarm of a wider limit too, and has a message of its own.
    const bool is_told_already =
        news != News::none &&
        (repeats_outer_limit(state, states) ||
         (!state.forecast.alarm && std::ranges::any_of(snapshot.kills, [&](auto& kill) {
           return contains(state.sample, kill.victim);
         })));
    state.news = is_told_already ? News::none : news;
    state.at_risk = std::move(at_risk);
    state.first = runs_out_first(state, states);
  }
  return states;
}

void Analyzer::forget_the_old() {
  std::erase_if(ended_, [&](const ProcessState& process) {
    return time_ns_ - process.sample.end_ns.value_or(0) > keep_ended_ns_;
  });
  trim_fairly(ended_, kMostEndedProcesses, [](auto& process) { return share_of(process); });
  std::erase_if(victims_, [&](const auto& v) { return time_ns_ - v.second > kKeepVictimsNs; });
  std::erase_if(domains_, [&](const auto& entry) {
    return to_seconds(time_ns_) - entry.second.track().points().back().t > kKeepDomainsSeconds;
  });
  workloads_.forget_the_old(time_ns_, keep_ended_ns_);
}

}  // namespace oomcast
