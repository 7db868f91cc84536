#include "agent/analysis/jobs/job.h"

#include <algorithm>

#include "agent/analysis/track/measure.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

// Other processes may hold this much of a cgroup that still counts as the job's.
constexpr double kNearlyEmpty = 64 * kMiB;
// A job that uses less than this share of its most in so many samples is shutting down, and keeps
// its verdict.
constexpr double kShutdownShare = 0.9;
constexpr size_t kRecentSamples = 10;
// A sample's weight is its age to the power of this less one, which gives the last third of the
// run 80% of all weight. Growth persists if its samples have this share of the weight.
constexpr double kRecency = 4;
constexpr double kPersistentShare = 0.75;
constexpr size_t kMostKillsKept = 100;

// Of equal ones, the outermost.
const DomainSample* smallest_above(const JobView& view, const auto& counts) {
  const DomainSample* found = nullptr;
  for (const Domain* domain : view.domains) {
    const DomainSample& sample = domain->track().sample();
    if (counts(sample) && (found == nullptr || sample.capacity() < found->capacity()) &&
        holds_all(sample, view.processes))
      found = &sample;
  }
  return found;
}

// What the job's processes hold, as if they had the smallest limit above them to themselves.
DomainSample own_use(const JobView& view) {
  std::vector<const ProcessSample*> samples(view.processes.members.size());
  std::ranges::transform(view.processes.members, samples.begin(),
                         [](const Member& member) { return &member.state->sample; });
  DomainSample use = use_of_tree(samples);
  const DomainSample* limit = smallest_above(view, [](const DomainSample& sample) {
    return sample.kind == DomainKind::cgroup || sample.is().whole_node;
  });
  if (limit == nullptr) return use;
  std::tie(use.kind, use.cgroup, use.id, use.limit, use.swap_limit, use.advisory, use.killer,
           use.killer_margin) =
      std::tie(limit->kind, limit->cgroup, limit->id, limit->limit, limit->swap_limit,
               limit->advisory, limit->killer, limit->killer_margin);
  return use;
}

auto knowledge_in(const Condition& condition) {
  const Findings& found = condition.basis->findings;
  const auto& holders = found.heap.holders;
  return std::tuple(first_has_own_remedy(holders), !holders.empty(), found.heap.unowned.has_value(),
                    found.cause != Cause::unknown, condition.basis->forecast.alarm);
}

}  // namespace

bool holds_all(const DomainSample& domain, const DomainProcesses& processes) {
  return std::ranges::all_of(processes.members,
                             [&](auto& member) { return contains(domain, member.state->sample); });
}

bool Job::is_own(const Workload& workload) const {
  if (workload.name.empty()) return false;
  return whole_command_ || job_of(workload) == job_of(facts_.measured.workload);
}

void Job::add_names(const Snapshot& snapshot, const DomainProcesses& processes) {
  JobRecord& record = facts_.measured;
  record.oldest_start_ns = processes.members.front().state->sample.key.start_ns;
  if (record.began_unix_ns == 0)
    record.began_unix_ns = snapshot.unix_ns - (snapshot.time_ns - record.oldest_start_ns);
  record.ended_unix_ns = snapshot.unix_ns;
  double summed_rss = 0;
  for (const Member& member : processes.members) {
    const int64_t rss = member.state->sample.memory.rss();
    summed_rss += static_cast<double>(rss);
    if (rss < largest_process_) continue;
    largest_process_ = rss;
    record.workload = member.state->identity.workload;
    record.workload.hpc_step.clear();
    record.uid = member.state->sample.uid;
  }
  record.summed_rss = std::max(record.summed_rss, summed_rss);
  const Container& in = record.workload.in;
  if (const auto owner = snapshot.pod_owners.find(in.name_space + "/" + in.pod);
      owner != snapshot.pod_owners.end())
    record.owner = owner->second;
  if (const auto slurm = snapshot.slurm_jobs.find(record.workload.hpc_job);
      slurm != snapshot.slurm_jobs.end()) {
    record.user = slurm->second.user;
    record.account = slurm->second.account;
    if (record.limit_id == 0) record.limit = slurm->second.memory;
  }
}

// The smallest enforced cgroup limit that holds the job and little else.
const Domain* Job::find_own_limit(const Snapshot& snapshot, const JobView& view) {
  const bool before_start =
      whole_command_ && !snapshot.attached && own_memory_.track().points().empty();
  const Domain* found = nullptr;
  for (const Domain* domain : view.domains) {
    const DomainSample& sample = domain->track().sample();
    if (sample.kind != DomainKind::cgroup || sample.advisory) continue;
    if (before_start &&
        static_cast<double>(sample.used() - use_of_tree(snapshot).used()) >= kNearlyEmpty)
      used_before_.insert(sample.id);
    const double others = std::max(static_cast<double>(sample.unwatched.value_or(0)),
                                   domain->track().points().back().parts.neighbours);
    if (others >= kNearlyEmpty || used_before_.contains(sample.id) ||
        !holds_all(sample, view.processes) ||
        !std::ranges::all_of(domain->assessment()->workloads,
                             [&](auto& one) { return is_own(one); }) ||
        (found != nullptr && found->track().sample().limit <= sample.limit))
      continue;
    found = domain;
    in_others_ = others;
  }
  return found;
}

// Returns the highest use since the last sample.
double Job::add_peak(const JobView& view, const Domain* own_limit) {
  JobRecord& record = facts_.measured;
  const double high = (own_limit != nullptr ? *own_limit : own_memory_).track().last_high();
  if (own_limit != nullptr) peak_of_limit_ = std::max(peak_of_limit_, high);
  peak_alone_ = std::max(peak_alone_, own_limit != nullptr ? high - in_others_ : high);
  // The agent does not read the cgroup of a job that has ended.
  has_shared_ = has_shared_ || (own_limit == nullptr && !view.processes.members.empty());
  record.peak_from_cgroup = !has_shared_ && peak_of_limit_ > 0;
  record.peak = std::max(peak_alone_, record.peak_from_cgroup ? peak_of_limit_ : 0);

  const DomainSample* limit =
      smallest_above(view, [](auto& sample) { return sample.is().requested && !sample.advisory; });
  if (limit == nullptr) return high;
  record.limit = limit->limit;
  record.limit_id = limit->id;
  if (limit->kind == DomainKind::cgroup) {
    const Parts before = most_charged_.value_or(Parts());
    most_charged_ = {.shmem = std::max(before.shmem, static_cast<double>(limit->shmem)),
                     .kernel = std::max(before.kernel, static_cast<double>(limit->kernel))};
    record.peak =
        std::min(record.peak,
                 std::max(static_cast<double>(limit->limit + limit->swap_limit), peak_of_limit_));
  }
  for (const Domain* domain : view.domains) {
    if (domain->track().sample().kind == DomainKind::job)
      record.slurm_peak = std::max(record.slurm_peak, domain->track().last_high());
  }
  return high;
}

bool Job::is_filled_by_others(const Assessment& known) const {
  const Findings& found = known.findings;
  const DomainSample& sample = known.sample;
  if (found.cause == Cause::neighbour ||
      (found.culprit && !is_own(found.culprit->identity.workload)))
    return true;
  if (sample.advisory || sample.kind == DomainKind::job ||
      (!has_shared_ && sample.kind == DomainKind::cgroup && sample.id == facts_.measured.limit_id))
    return false;
  if (!found.culprit &&
      !std::ranges::all_of(known.workloads, [&](auto& one) { return is_own(one); }))
    return true;
  if (found.cause == Cause::unknown) return !known.thrashing;
  if (found.cause != Cause::shared_memory && found.cause != Cause::tmpfs_files &&
      found.cause != Cause::kernel_memory)
    return false;

  // These are charged to a cgroup, but need not show in any process.
  const auto part = found.cause == Cause::kernel_memory ? &Parts::kernel : &Parts::shmem;
  if (most_charged_) return (*most_charged_).*part < found.growth.*part / 2;
  // A trainer can keep its workers' batches without mapping them.
  if (found.cause == Cause::shared_memory ? found.uses.loader
                                          : found.cause == Cause::tmpfs_files && found.culprit)
    return false;
  double in_processes = 0;
  for (const ProcessGrowth& grower : found.top_growers) in_processes += grower.bytes;
  return in_processes < found.growth.*part / 2;
}

// A limit that the job has to itself measures its memory best, and has been assessed already.
Condition Job::condition_of(const JobView& view, const Domain* own_limit,
                            Inspections& inspections) {
  const DomainSample& use = own_memory_.track().sample();
  std::vector<SharedAssessment> filled;
  Condition own;
  for (const Domain* domain : view.domains) {
    const SharedAssessment& known = domain->assessment();
    if (is_filled_by_others(*known)) continue;
    filled.push_back(known);
    if (use.advisory ? known->sample.advisory : domain == own_limit) own.basis = known;
  }
  if (!own.basis && use.limit > 0) {
    own_memory_.project(view.processes, inspections.censuses);
    own_memory_.assess(view.processes, inspections, false);
    own = {.basis = own_memory_.assessment(), .own_memory = true};
  }
  const double growing = own.basis && own.basis->projection.growing ? 1 : 0;
  growing_share_ += (growing - growing_share_) * std::min(kRecency / samples_of_run_, 1.0);
  return judge_condition(own, filled, growing_share_ >= kPersistentShare);
}

void Job::add(const Snapshot& snapshot, const JobView& view, Inspections& inspections) {
  const DomainProcesses& processes = view.processes;
  if (!processes.members.empty()) add_names(snapshot, processes);
  facts_.node_bytes = processes.node_bytes;
  const Domain* own_limit = find_own_limit(snapshot, view);
  own_memory_.measure(to_seconds(snapshot.time_ns), own_use(view), processes);
  const double high = add_peak(view, own_limit);
  const double used =
      (own_limit != nullptr ? *own_limit : own_memory_).track().points().back().used;
  if (runs_.add(snapshot.time_ns, processes, high, used)) samples_of_run_ = 0;
  recent_use_.push_back(used);
  if (recent_use_.size() > kRecentSamples) recent_use_.pop_front();
  const auto has_fallen_within = [&](double samples) {
    const auto from = recent_use_.end() - std::min(std::lround(samples), std::ssize(recent_use_));
    return processes.members.empty() ||
           used < kShutdownShare * *std::max_element(from, recent_use_.end());
  };
  shutting_down_ = has_fallen_within(kRecentSamples);
  const bool run_is_ending = has_fallen_within(++samples_of_run_);
  const Condition condition = condition_of(view, own_limit, inspections);
  if (!run_is_ending || !facts_.last.basis) facts_.last = condition;
  if (!run_is_ending) runs_.note(condition);
  if (const auto& known = condition.basis;
      !run_is_ending && known && known->findings.grew &&
      (known->forecast.alarm || (known->forecast.kill && known->findings.steady))) {
    last_at_risk_ = condition;
    if (facts_.rescued && knowledge_in(condition) > knowledge_in(*facts_.rescued))
      explain_rescues_by(condition);
  }
}

// A victim that lived between two samples has no workload, but the limit may be the job's alone.
bool Job::is_victim_of(const KillReport& kill) const {
  return std::ranges::any_of(kill.victims, [&](const ProcessState& victim) {
    if (!victim.identity.workload.name.empty()) return is_own(victim.identity.workload);
    return facts_.measured.peak_from_cgroup && kill.domain &&
           kill.domain->sample.id == facts_.measured.limit_id &&
           (victim.sample.key.pid == 0 || kill.domain->diagnosis.cause != Cause::neighbour);
  });
}

void Job::add_kill(const KillReport& kill, SharedAssessment basis) {
  JobRecord& record = facts_.measured;
  if (record.peak_from_cgroup && kill.killer == Killer::kernel && kill.kind == DomainKind::cgroup &&
      kill.limit <= record.limit) {
    peak_of_limit_ = std::max(peak_of_limit_, static_cast<double>(kill.limit));
    record.peak = std::max(record.peak, peak_of_limit_);
  }
  // A kill just after a rescue ends the growth that was diagnosed before it.
  if (basis && facts_.rescued && basis->findings.heap.holders.empty() && basis->forecast.alarm &&
      basis->findings.now.t - rescued_at_ < kLongestShutdownSeconds)
    basis = facts_.rescued->basis;
  if (facts_.kills.size() < kMostKillsKept)
    facts_.kills.push_back({kill.victims.front().sample.key, kill.killer, std::move(basis)});
}

// Of the times that a rescued job was at risk, the latest at which the most was known stands for
// all.
void Job::explain_rescues_by(Condition at_risk) {
  at_risk.growing = true;
  at_risk.bytes_per_second = at_risk.basis->forecast.bytes_per_second;
  if (!facts_.rescued || knowledge_in(at_risk) >= knowledge_in(*facts_.rescued))
    facts_.rescued = std::move(at_risk);
}

void Job::note_rescue(bool was_asked) {
  own_memory_.begin_after_rescue();
  Condition now = std::exchange(last_at_risk_, {});
  if (!own_memory_.track().points().empty()) rescued_at_ = own_memory_.track().points().back().t;
  if (!now.basis || rescued_at_ - now.basis->findings.now.t > kLongestShutdownSeconds ||
      !(was_asked || now.basis->forecast.alarm))
    return;
  explain_rescues_by(std::move(now));
}

void Job::continue_from(const JobRecord& earlier) {
  facts_.earlier = earlier;
  facts_.measured.began_unix_ns = earlier.began_unix_ns;
}

JobFacts Job::facts() const {
  JobFacts facts = facts_;
  facts.runs = runs_.runs();
  return facts;
}

}  // namespace oomcast
