#include "agent/analysis/jobs/job_account.h"

#include <algorithm>

#include "agent/analysis/jobs/conclusions.h"
#include "agent/analysis/jobs/job_share.h"
#include "agent/analysis/track/process_track.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

constexpr double kRecentDecay = 0.99;  // for each sample
// The search for a leak that no limit is near to is a second analysis. To keep it cheap, it starts
// once the job has grown by this much, takes only so many processes, and takes a sample only when
// this share of its own age has passed.
constexpr int64_t kLeastGrowth = int64_t{32} << 20;
constexpr size_t kMostProcesses = 32;
constexpr int64_t kSamplesPerAge = 40;

bool holds_only(const DomainState& domain, const Workload& job) {
  return std::ranges::all_of(domain.workloads, [&](auto& one) { return job_of(one) == job; });
}

// The smallest limit that is above all of the job's processes. Of equal ones, the outermost.
const DomainState* limit_of(const JobView& view) {
  const DomainState* found = nullptr;
  for (const DomainState* domain : view.domains) {
    const DomainSample& sample = domain->sample;
    if ((sample.kind == DomainKind::cgroup || sample.kind == DomainKind::job) &&
        (found == nullptr || sample.limit < found->sample.limit) &&
        std::ranges::all_of(view.processes, [&](auto* p) { return contains(sample, p->sample); }))
      found = domain;
  }
  return found;
}

// `domain` is null for a healthy job, and for a kill that was not watched.
void conclude(JobRecord& record, JobVerdict verdict, const DomainState* domain) {
  JobSummary job{.peak = record.peak, .verdict = verdict, .slurm_peak = record.slurm_peak};
  if (verdict == JobVerdict::killed) job.kills.emplace_back();
  if (domain != nullptr) job.main = *domain;
  settle_advice(job);
  const DomainState main = std::move(job.main).value_or(DomainState());
  record.verdict = verdict;
  record.ask_for = job.ask_for;
  record.cause = main.diagnosis.cause;
  if (verdict == JobVerdict::killed && record.cause == Cause::none) record.cause = Cause::unknown;
  record.bytes_per_second = main.forecast.bytes_per_second;
  record.holder = main.diagnosis.holders.empty() ? "" : main.diagnosis.holders[0].objects.name;
}

}  // namespace

Workload job_of(const Workload& workload) {
  if (!workload.hpc_job.empty()) return {.hpc_job = workload.hpc_job};
  return workload.in.pod.empty() ? workload : Workload{.in = workload.in};
}

void note_kill(JobRecord& record, const KillReport& kill) {
  if (record.peak_from_cgroup && kill.killer == Killer::kernel && kill.kind == DomainKind::cgroup &&
      kill.limit == record.limit)
    record.peak = std::max(record.peak, static_cast<double>(kill.limit));
  if (record.killer) return;  // the first kill often causes the others
  record.killer = kill.killer;
  conclude(record, JobVerdict::killed, kill.domain ? &*kill.domain : nullptr);
}

void JobAccount::add_names(const Snapshot& snapshot, const JobView& view) {
  record_.oldest_start_ns = view.processes.front()->sample.key.start_ns;
  if (record_.began_unix_ns == 0)
    record_.began_unix_ns = snapshot.unix_ns - (snapshot.time_ns - record_.oldest_start_ns);
  record_.ended_unix_ns = snapshot.unix_ns;
  for (const ProcessState* process : view.processes) {
    if (process->sample.memory.rss() < largest_process_) continue;
    largest_process_ = process->sample.memory.rss();
    record_.workload = process->identity.workload;
    record_.workload.hpc_step.clear();
    record_.uid = process->sample.uid;
  }
  const Container& in = record_.workload.in;
  if (const auto owner = snapshot.pod_owners.find(in.name_space + "/" + in.pod);
      owner != snapshot.pod_owners.end())
    record_.owner = owner->second;
  if (const auto slurm = snapshot.slurm_jobs.find(record_.workload.hpc_job);
      slurm != snapshot.slurm_jobs.end()) {
    record_.user = slurm->second.user;
    record_.account = slurm->second.account;
    if (record_.limit_id == 0) record_.limit = slurm->second.memory;
  }
}

// How far a process rose above its present size. Both lists are oldest first.
double JobAccount::peak_since_last_sample(const JobView& view) {
  int64_t unseen = 0;
  const auto before = std::exchange(counters_, {});
  counters_.reserve(view.processes.size());
  auto next = before.begin();
  for (const ProcessState* process : view.processes) {
    const ProcessSample& sample = process->sample;
    int64_t earlier_faults = sample.minor_faults;
    const auto last = std::ranges::find(next, before.end(), sample.key, &Counters::key);
    if (last != before.end()) {
      unseen = std::max(unseen, peak_between_samples(last->max_rss, last->earlier_faults, sample));
      earlier_faults = last->faults;
      next = last + 1;
    }
    counters_.push_back({sample.key, sample.memory.max_rss, sample.minor_faults, earlier_faults});
  }
  return static_cast<double>(unseen);
}

void JobAccount::look_for_leak(const Snapshot& snapshot, const JobView& view,
                               const DomainSample& use) {
  if (!first_use_) first_use_ = use.used();
  if (!growth_) {
    if (use.used() < *first_use_ + kLeastGrowth) return;
    growth_ = std::make_unique<OwnGrowth>();
    growth_began_ns_ = snapshot.time_ns;
  }
  if (snapshot.time_ns - growth_sampled_ns_ <
      (snapshot.time_ns - growth_began_ns_) / kSamplesPerAge)
    return;
  growth_sampled_ns_ = snapshot.time_ns;
  Snapshot own{.time_ns = snapshot.time_ns, .unix_ns = snapshot.unix_ns, .health = snapshot.health};
  for (const ProcessState* process : view.processes) {
    if (own.processes.size() < kMostProcesses) own.processes.push_back(process->sample);
  }
  growth_->add(own, use);
  leak_ = growth_->leak();
}

void JobAccount::add_verdict(const JobView& view) {
  const Workload job = job_of(record_.workload);
  const DomainState* growing = leak_ ? &*leak_ : nullptr;
  for (const DomainState* domain : view.domains) {
    const auto& culprit = domain->diagnosis.culprit;
    const bool is_own = culprit
                            ? job_of(culprit->identity.workload) == job
                            : domain->sample.kind == DomainKind::cgroup && holds_only(*domain, job);
    if (is_own && domain->diagnosis.cause != Cause::neighbour &&
        (is_running_out(*domain, growth_ && growth_->persists()) ||
         (domain->forecast.until_job_ends && domain->diagnosis.cause != Cause::none)))
      growing = domain;
  }
  conclude(record_, growing != nullptr ? JobVerdict::growing : JobVerdict::healthy, growing);
}

void JobAccount::add(const Snapshot& snapshot, const JobView& view) {
  add_names(snapshot, view);
  DomainSample use;
  double summed_rss = 0;
  for (const ProcessState* process : view.processes) {
    add_to_tree(use, process->sample);
    summed_rss += static_cast<double>(process->sample.memory.rss());
  }
  const double unseen = peak_since_last_sample(view);
  const DomainState* limit = limit_of(view);
  record_.peak_from_cgroup =
      limit != nullptr && limit->sample.kind == DomainKind::cgroup &&
      static_cast<double>(limit->sample.unwatched.value_or(0)) < kNearlyEmpty &&
      holds_only(*limit, job_of(record_.workload));
  if (limit != nullptr) {
    record_.limit = limit->sample.limit;
    record_.limit_id = limit->sample.id;
    if (record_.peak_from_cgroup) use = limit->sample;
  }
  const auto used = static_cast<double>(use.used());
  record_.peak = std::max(
      record_.peak, record_.peak_from_cgroup
                        ? std::min(used + unseen, static_cast<double>(use.limit + use.swap_limit))
                        : used + unseen);
  record_.summed_rss = std::max(record_.summed_rss, summed_rss);
  for (const DomainState* domain : view.domains) {
    if (domain->sample.kind == DomainKind::job)
      record_.slurm_peak = std::max(record_.slurm_peak, static_cast<double>(domain->sample.used()));
    if (use.limit == 0 && domain->sample.kind == DomainKind::host) use.limit = domain->sample.limit;
  }

  recent_use_ = std::max(recent_use_ * kRecentDecay, used);
  if (record_.killer) return;
  if (used >= kShutdownShare * recent_use_) {
    look_for_leak(snapshot, view, use);
    add_verdict(view);
  } else if (record_.ask_for) {  // a last checkpoint can raise the peak as the job shuts down
    record_.ask_for = std::max(*record_.ask_for, limit_for_peak(record_.peak, record_.slurm_peak));
  }
}

}  // namespace oomcast
