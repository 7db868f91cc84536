#include "agent/analysis/analyzer.h"

#include <algorithm>
#include <set>

#include "agent/analysis/judge/precedence.h"
#include "agent/analysis/judge/time_limit.h"
#include "agent/analysis/track/duties.h"
#include "agent/analysis/track/placement.h"
#include "agent/base/text.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kKeepKillCountersNs = 3600 * kSecond;
constexpr int64_t kKeepVictimsNs = 60 * kSecond;
// A kill can empty a domain a sample before its event is read.
constexpr double kKeepDomainsSeconds = 10;
constexpr size_t kMostEndedProcesses = 1024;
constexpr size_t kMostWorkloads = 4096;

// A trainer, a launcher, or the top of a matched tree.
bool is_main(const ProcessState& process, const std::map<ProcessKey, ProcessTrack>& watched) {
  const Role role = process.identity.role;
  return role == Role::trainer || role == Role::launcher ||
         (role == Role::other && !watched.contains(process.sample.parent));
}

DomainProcesses inside(const DomainSample& domain, const DomainProcesses& everyone) {
  DomainProcesses found;
  found.members.reserve(everyone.members.size());
  const auto is_in = [&](const Member& member) { return contains(domain, member.state->sample); };
  std::ranges::copy_if(everyone.members, std::back_inserter(found.members), is_in);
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
      captures_(std::move(saved.captures)),
      censuses_(std::move(saved.censuses)) {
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
    domain_tracks_[{domain.kind, domain.cgroup, domain.id}] = {history, inside(domain, everyone)};
  }
}

SavedHistory Analyzer::history() const {
  SavedHistory saved{.time_ns = time_ns_,
                     .keep_ended_ns = keep_ended_ns_,
                     .identities = identities_.saved(),
                     .workloads = workloads_,
                     .recent_victims = victims_,
                     .captures = captures_.saved(),
                     .censuses = censuses_.saved()};
  for (const ProcessState& p : processes_) saved.live.push_back({p.sample, p.identity});
  for (const ProcessState& p : ended_) saved.ended.push_back({p.sample, p.identity});
  for (const auto& [key, track] : process_tracks_) saved.processes[key] = track.saved();
  for (const auto& [key, track] : domain_tracks_) saved.domains.push_back(track.saved());
  return saved;
}

NodeState Analyzer::add(const Snapshot& snapshot) {
  time_ns_ = snapshot.time_ns;
  const std::vector<Identity>& identities = identities_.identify(snapshot, processes_);
  NodeState state{
      .time_ns = snapshot.time_ns, .unix_ns = snapshot.unix_ns, .health = snapshot.health};
  state.new_blame = captures_.add(snapshot, identities);
  censuses_.add(snapshot);
  state.new_reports = report_kills(snapshot, identities);
  for (KillReport& report : state.new_reports) captures_.explain(report);
  state.domains = track_domains(snapshot, track_processes(snapshot, identities));
  forget_the_old();
  state.processes = processes_;
  state.ended = ended_;
  state.workloads = workloads_;
  state.cgroup_ids = snapshot.cgroup_ids;
  return state;
}

std::optional<KillReport> Analyzer::presume_kill(const Snapshot& last) const {
  constexpr double kIntervals = 3;  // sampling falters as the limit nears
  constexpr double kNearlyFull = 0.02;
  const double interval = to_seconds(last.next_due_ns - last.time_ns);
  for (const auto& [key, track] : domain_tracks_) {
    const DomainState& domain = track.state();
    const auto& [kill, victim] = std::tie(domain.forecast.kill, domain.forecast.victim);
    const bool due = (kill && kill->earliest <= kIntervals * interval) || domain.thrashing ||
                     static_cast<double>(domain.sample.headroom()) <
                         kNearlyFull * static_cast<double>(domain.sample.limit);
    if (!due || !victim || domain.sample.advisory || track.points().back().t < to_seconds(time_ns_))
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
                       *found, &track, processes_, reports);
    reports.front().witness = Witness::silence;
    captures_.explain(reports.front());
    return reports.front();
  }
  return std::nullopt;
}

// Of two cgroups that had the same path, the one seen last.
DomainTrack* Analyzer::track_of(const KillEvent& kill) {
  DomainTrack* found = nullptr;
  for (auto& [key, track] : domain_tracks_) {
    if (key.kind != kill.domain || key.cgroup != kill.cgroup || track.state().sample.advisory ||
        (kill.domain_id != 0 && key.id != kill.domain_id))
      continue;
    if (found == nullptr || track.points().back().t > found->points().back().t) found = &track;
  }
  return found;
}

std::vector<KillReport> Analyzer::report_kills(const Snapshot& snapshot,
                                               const std::vector<Identity>& identities) {
  std::vector<KillReport> reports;
  for (const KillEvent& kill : snapshot.kills) {
    if (!victims_.emplace(kill.victim.key, kill.time_ns).second) continue;
    ProcessState victim{.sample = kill.victim, .identity = {placement_of(kill.victim, snapshot)}};
    const auto& watched = snapshot.processes;
    const auto found = std::ranges::find(watched, kill.victim.key, &ProcessSample::key);
    if (found != watched.end()) {
      victim.identity = identities[static_cast<size_t>(found - watched.begin())];
    } else {  // exits and kills come through different rings, so the exit can be read first
      const auto key_of = [](const ProcessState& process) { return process.sample.key; };
      const auto ended = std::ranges::find(ended_, kill.victim.key, key_of);
      if (ended != ended_.end()) victim.identity = ended->identity;
    }
    WorkloadState& workload = workloads_[victim.identity.workload];
    // An operator's `kill -9` near a limit gets a report, but sets off no alert.
    const bool for_memory = kill.killer != Killer::other || has_substring(kill.sender, "oom");
    workload.seen_ns = time_ns_;
    if (for_memory) {
      ++workload.oom_kills;
      workload.last_kill_unix_ns = snapshot.unix_ns - (snapshot.time_ns - kill.time_ns);
    }

    DomainTrack* track = track_of(kill);
    reporter_.add(snapshot, kill, victim, track, processes_, reports);
    const KillReport& report = reports.back();
    if (for_memory && (report.victims.size() == 1 || !workload.last_victim)) {
      workload.last_victim = ref_of(victim);
      workload.last_cause = report.domain ? report.domain->diagnosis.cause : Cause::unknown;
      workload.last_kind = report.kind;
    }
    if (track == nullptr) continue;
    // A pod and its container often have one limit, and so ran out together.
    for (auto& [key, other] : domain_tracks_) {
      const DomainSample& domain = other.state().sample;
      const bool twin = key.kind == kill.domain && contains(domain, kill.victim) &&
                        domain.capacity() == track->state().sample.capacity();
      // The kill ends the growth under every limit above the victim, if another killer chose it.
      const bool relieved = kill.killer != Killer::kernel && key.kind != DomainKind::host &&
                            contains(domain, kill.victim);
      if (twin || relieved || &other == track) other.note_kill(to_seconds(time_ns_));
    }
  }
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
    track.add(to_seconds(time_ns_), sample, copies_freed);
    return track;
  };

  DomainProcesses everyone;
  // Members point into it. Writing over the last sample's entries reuses their strings.
  processes_.resize(snapshot.processes.size());
  everyone.members.reserve(processes_.size());
  WorkloadState* workload = nullptr;
  for (size_t i = 0; i < snapshot.processes.size(); ++i) {
    const ProcessSample& sample = snapshot.processes[i];
    const Role role = identities[i].role;
    if (workload == nullptr || identities[i].workload != identities[i - 1].workload)
      workload = &workloads_[identities[i].workload];
    workload->seen_ns = time_ns_;
    int64_t& max_rss = workload->max_rss[role];
    max_rss = std::max(max_rss, sample.memory.max_rss);
    if (sample.end_ns) {
      ended_.push_back({.sample = sample, .identity = identities[i]});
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
  return everyone;
}

std::vector<DomainState> Analyzer::track_domains(const Snapshot& snapshot,
                                                 const DomainProcesses& everyone) {
  std::vector<DomainState> alone;
  std::vector<std::pair<DomainTrack*, DomainProcesses>> tracks;
  for (const DomainSample& domain : snapshot.domains) {
    auto& [track, processes] = tracks.emplace_back(
        &domain_tracks_[{domain.kind, domain.cgroup, domain.id}], inside(domain, everyone));
    processes.seconds_left = seconds_to_time_limit(processes.members, snapshot);
    alone.push_back(track->add(to_seconds(time_ns_), domain, processes));
  }
  std::vector<DomainState> states;
  for (size_t i = 0; i < tracks.size(); ++i) {
    const auto& [track, processes] = tracks[i];
    states.push_back(track->conclude(processes, is_shielded(alone[i], alone)));
    censuses_.explain(states.back(), processes, time_ns_);
    captures_.explain(states.back(), track->points(), processes);
  }
  mark_first_to_run_out(states);
  for (size_t i = 0; i < states.size(); ++i) tracks[i].first->publish(states[i]);
  return states;
}

void Analyzer::forget_the_old() {
  std::erase_if(ended_, [&](const ProcessState& process) {
    return time_ns_ - process.sample.end_ns.value_or(0) > keep_ended_ns_;
  });
  if (ended_.size() > kMostEndedProcesses)
    ended_.erase(ended_.begin(), ended_.end() - kMostEndedProcesses);
  std::erase_if(victims_, [&](const auto& v) { return time_ns_ - v.second > kKeepVictimsNs; });
  std::erase_if(domain_tracks_, [&](const auto& entry) {
    return to_seconds(time_ns_) - entry.second.points().back().t > kKeepDomainsSeconds;
  });
  const bool crowded = workloads_.size() > kMostWorkloads;
  std::erase_if(workloads_, [&](const auto& entry) {
    const int64_t idle = time_ns_ - entry.second.seen_ns;
    if (entry.second.oom_kills > 0) return idle > (crowded ? kKeepVictimsNs : kKeepKillCountersNs);
    return idle > (crowded ? 0 : keep_ended_ns_);
  });
}

}  // namespace oomcast
