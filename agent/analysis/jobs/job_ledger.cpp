#include "agent/analysis/jobs/job_ledger.h"

#include <algorithm>
#include <utility>

namespace oomcast {
namespace {

constexpr int64_t kLateKillNs = 30'000'000'000;
constexpr int64_t kLongestPauseNs = 86'400'000'000'000;

std::map<Workload, JobView> split_by_job(const JobView& everyone) {
  const DomainProcesses& all = everyone.processes;
  std::map<Workload, JobView> views;
  const auto view_of = [&](const Workload& workload) -> JobView& {
    const auto [entry, is_new] = views.try_emplace(job_of(workload));
    if (is_new) entry->second.processes = all.without_processes(true);
    return entry->second;
  };
  const Workload* last = nullptr;
  JobView* view = nullptr;
  for (const Member& member : all.members) {
    const Workload& workload = member.state->identity.workload;
    if (last == nullptr || workload != *last) view = &view_of(workload);
    last = &workload;
    view->processes.members.push_back(member);
  }
  for (const EndedMember& ended : all.ended)
    view_of(ended.identity->workload).processes.ended.push_back(ended);
  for (const Domain* domain : everyone.domains) {
    for (const Workload& workload : domain->assessment()->workloads) {
      auto& domains = view_of(workload).domains;
      if (domains.empty() || domains.back() != domain) domains.push_back(domain);
    }
  }
  return views;
}

// Another job can take over the name between two samples.
bool goes_on(const Job& job, const JobView& now) {
  const auto& members = now.processes.members;
  return std::ranges::any_of(members, [&](const Member& member) {
    const ProcessSample& process = member.state->sample;
    return process.key.start_ns == job.measured().oldest_start_ns ||
           process.uid == job.measured().uid;
  });
}

Share share_of_record(const JobRecord& record) {
  return share_of(record.workload, record.uid);
}

JobRecord record_of(const Job& job) {
  const JobSummary summary = judge_job(job.facts());
  return static_cast<const JobRecord&>(summary);
}

}  // namespace

JobLedger::JobLedger(SavedJobs saved, size_t most_finished)
    : most_finished_(most_finished),
      finished_(std::move(saved.finished)),
      restored_(std::move(saved.running)) {
  trim_fairly(finished_, most_finished_, share_of_record);
}

std::vector<JobRecord> JobLedger::running() const {
  std::vector<JobRecord> records = restored_;
  for (const auto& [name, job] : running_) records.push_back(record_of(job));
  return records;
}

void JobLedger::list_as_finished(const JobRecord& record) {
  std::erase_if(finished_, [&](const JobRecord& old) {
    return old.began_unix_ns == record.began_unix_ns &&
           job_of(old.workload) == job_of(record.workload);
  });
  finished_.push_back(record);
  ++changes_;
}

// The parts of a Slurm job are those between which none of its processes was watched. Whether a job
// grows is seen afresh after a restart of the agent.
void JobLedger::join_earlier_part(Job& job) {
  const JobRecord& now = job.measured();
  const auto restored = std::ranges::find_if(restored_, [&](const JobRecord& old) {
    return old.oldest_start_ns == now.oldest_start_ns &&
           job_of(old.workload) == job_of(now.workload);
  });
  if (restored != restored_.end()) {
    if (restored->verdict == JobVerdict::growing) restored->verdict = JobVerdict::healthy;
    job.continue_from(*restored);
    restored_.erase(restored);
    return;
  }
  for (const auto* list : {&finished_, &restored_}) {
    for (const JobRecord& old : *list) {
      if (!now.workload.hpc_job.empty() && old.workload.hpc_job == now.workload.hpc_job &&
          old.limit_id == now.limit_id && old.uid == now.uid &&
          now.began_unix_ns - old.ended_unix_ns < kLongestPauseNs)
        job.continue_from(old);
    }
  }
}

void JobLedger::add_kill(const KillReport& kill, const SharedAssessment& basis) {
  bool found = false;
  for (auto& [name, job] : running_) {
    if (!job.is_victim_of(kill)) continue;
    job.add_kill(kill, basis);
    found = true;
  }
  for (auto job = just_ended_.rbegin(); !found && job != just_ended_.rend(); ++job) {
    if (!job->is_victim_of(kill)) continue;
    job->add_kill(kill, basis);
    list_as_finished(record_of(*job));
    found = true;
  }
}

void JobLedger::add(const Snapshot& snapshot, const JobView& everyone, Inspections& inspections) {
  while (!just_ended_.empty() &&
         snapshot.unix_ns - just_ended_.front().measured().ended_unix_ns > kLateKillNs)
    just_ended_.pop_front();
  const std::map<Workload, JobView> views = split_by_job(everyone);
  for (auto entry = running_.begin(); entry != running_.end();) {
    Job& job = entry->second;
    const auto now = views.find(entry->first);
    if (now != views.end() && goes_on(job, now->second)) {
      ++entry;
      continue;
    }
    // Its last processes can have peaked since the sample before.
    if (now != views.end() && now->second.processes.members.empty())
      job.add(snapshot, now->second, inspections);
    list_as_finished(record_of(job));
    just_ended_.push_back(std::move(job));
    entry = running_.erase(entry);
  }
  for (const auto& [name, view] : views) {
    if (view.processes.members.empty()) continue;
    const auto [entry, is_new] = running_.try_emplace(name);
    entry->second.add(snapshot, view, inspections);
    if (is_new) join_earlier_part(entry->second);
  }
  for (const JobRecord& record : std::exchange(restored_, {})) list_as_finished(record);
  trim_fairly(finished_, most_finished_, share_of_record);
}

}  // namespace oomcast
