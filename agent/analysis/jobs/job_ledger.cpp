#include "agent/analysis/jobs/job_ledger.h"

#include <algorithm>

namespace oomcast {
namespace {

// A kill can be reported a few samples after its job has ended.
constexpr int64_t kLateKillNs = 30'000'000'000;
constexpr int64_t kLongestPauseNs = 86'400'000'000'000;

// The parts of a Slurm job are those between which none of its processes was watched.
void add_earlier_part(JobRecord& record, JobRecord earlier) {
  if (std::tie(earlier.verdict, earlier.peak) > std::tie(record.verdict, record.peak))
    std::swap(record, earlier);  // the worse part names the job and its cause
  record.began_unix_ns = std::min(record.began_unix_ns, earlier.began_unix_ns);
  record.ended_unix_ns = std::max(record.ended_unix_ns, earlier.ended_unix_ns);
  record.peak = std::max(record.peak, earlier.peak);
  record.summed_rss = std::max(record.summed_rss, earlier.summed_rss);
  if (record.ask_for) record.ask_for = std::max(record.ask_for, earlier.ask_for);
}

// Another job can take over the name between two samples, or while the agent is away.
bool is_same_job(const JobRecord& record, const JobView& now, bool agent_was_away) {
  const auto has_its_user = [&](auto* process) { return process->sample.uid == record.uid; };
  return now.processes.front()->sample.key.start_ns == record.oldest_start_ns ||
         (!agent_was_away && std::ranges::any_of(now.processes, has_its_user));
}

}  // namespace

JobLedger::JobLedger(SavedJobs saved, size_t most_finished)
    : most_finished_(most_finished), finished_(std::move(saved.finished)) {
  if (finished_.size() > most_finished_)
    finished_.erase(finished_.begin(), finished_.end() - static_cast<int64_t>(most_finished_));
  for (const JobRecord& record : saved.running) running_.emplace(job_of(record.workload), record);
}

std::vector<JobRecord> JobLedger::running() const {
  std::vector<JobRecord> records;
  records.reserve(running_.size());
  for (const auto& [job, account] : running_) records.push_back(account.record());
  return records;
}

void JobLedger::finish(JobRecord record) {
  const auto earlier = std::ranges::find_if(finished_, [&](const JobRecord& old) {
    return !record.workload.hpc_job.empty() && old.workload.hpc_job == record.workload.hpc_job &&
           old.limit_id == record.limit_id && old.uid == record.uid &&
           record.began_unix_ns - old.ended_unix_ns < kLongestPauseNs;
  });
  if (earlier != finished_.end()) {
    add_earlier_part(record, std::move(*earlier));
    finished_.erase(earlier);
  }
  if (finished_.size() == most_finished_) finished_.erase(finished_.begin());
  finished_.push_back(std::move(record));
}

bool JobLedger::add_kills(const NodeState& state) {
  bool changed = false;
  for (const KillReport& kill : state.new_reports) {
    // A victim that lived between two samples has no workload, but the limit may be one job's.
    const auto is_in = [&](const JobRecord& record) {
      return std::ranges::any_of(kill.victims, [&](const ProcessState& victim) {
        const Workload& workload = victim.identity.workload;
        if (!workload.name.empty()) return job_of(workload) == job_of(record.workload);
        return record.peak_from_cgroup && kill.domain && kill.domain->sample.id == record.limit_id;
      });
    };
    bool found = false;
    for (auto& [job, account] : running_) {
      if (!is_in(account.record())) continue;
      account.add_kill(kill);
      found = true;
    }
    for (auto late = finished_.rbegin();
         !found && late != finished_.rend() && state.unix_ns - late->ended_unix_ns < kLateKillNs;
         ++late) {
      found = is_in(*late);
      if (found) note_kill(*late, kill);
      changed = changed || found;
    }
  }
  return changed;
}

bool JobLedger::add(const Snapshot& snapshot, const NodeState& state) {
  std::map<Workload, JobView> views;
  const Workload* last = nullptr;
  JobView* view = nullptr;
  for (const ProcessState& process : state.processes) {
    const Workload& workload = process.identity.workload;
    if (last == nullptr || workload != *last) view = &views[job_of(workload)];
    last = &workload;
    view->processes.push_back(&process);
  }
  for (const DomainState& domain : state.domains) {
    for (const Workload& workload : domain.workloads) {
      const auto in = views.find(job_of(workload));
      if (in == views.end()) continue;
      auto& domains = in->second.domains;
      if (domains.empty() || domains.back() != &domain) domains.push_back(&domain);
    }
  }

  bool changed = add_kills(state);
  for (auto job = running_.begin(); job != running_.end();) {
    const auto now = views.find(job->first);
    if (now != views.end() && is_same_job(job->second.record(), now->second, restored_)) {
      ++job;
      continue;
    }
    finish(job->second.record());
    job = running_.erase(job);
    changed = true;
  }
  restored_ = false;
  for (const auto& [job, seen] : views) running_[job].add(snapshot, seen);
  return changed;
}

}  // namespace oomcast
