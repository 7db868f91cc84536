#include "agent/sources/killers/strikes.h"

#include <algorithm>
#include <csignal>

#include "agent/base/text.h"

namespace oomcast {
namespace {

// Launchers, runtimes and Slurm end the rest of a job within this time of the kernel's kill.
constexpr int64_t kCleanUpNs = 10'000'000'000;
// Ray signals all the workers that it has chosen within this time.
constexpr int64_t kRayBatchNs = 1'000'000'000;

Killer killer_named(std::string_view sender) {
  if (sender == "raylet") return Killer::ray;
  if (sender == "earlyoom") return Killer::earlyoom;
  if (sender == "slurmstepd") return Killer::slurm;
  // The kubelet evicts through the container runtime.
  for (const char* runtime : {"runc", "crun", "containerd", "crio", "conmon", "kubelet"}) {
    if (sender.starts_with(runtime)) return Killer::kubelet;
  }
  return Killer::other;
}

// Whether a killer would choose the process at all.
bool is_target(Killer killer, const ProcessSample& process) {
  if (killer == Killer::ray) return process.facts.command == Command::task_runner;
  return killer != Killer::kubelet || has_substring(process.cgroup, "kubepods");
}

// Whether a signal may be part of ending the job in which the kernel has just killed.
bool cleans_up_after(const KillEvent& kernel, const KillEvent& signal) {
  if (signal.time_ns - kernel.time_ns >= kCleanUpNs) return false;
  const auto& [dead, victim] = std::tie(kernel.victim, signal.victim);
  const std::string pod = ids_in_cgroup(dead.cgroup).pod_uid;
  return kernel.domain != DomainKind::cgroup || is_within(victim.cgroup, kernel.cgroup) ||
         (!dead.facts.hpc_job.empty() && victim.facts.hpc_job == dead.facts.hpc_job) ||
         (!pod.empty() && ids_in_cgroup(victim.cgroup).pod_uid == pod);
}

void set_domain(KillEvent& kill, const DomainSample& domain) {
  kill.domain = domain.kind;
  kill.cgroup = domain.cgroup;
  kill.limit = domain.limit;
  kill.domain_id =
      domain.kind == DomainKind::job || domain.kind == DomainKind::numa ? domain.id : 0;
}

}  // namespace

// The killer's threshold is within reach of one more sample.
bool Strikes::Earlier::is_due() const {
  return sample.headroom() <= 2 * rise + sample.capacity() / 200;
}

const Strikes::Earlier* Strikes::fullest(const ProcessSample& victim,
                                         std::optional<Killer> killer) const {
  const Earlier* found = nullptr;
  for (const Earlier& domain : earlier_) {
    const DomainSample& sample = domain.sample;
    if (sample.kind == DomainKind::shm || !contains(sample, victim) ||
        (killer && sample.killer != killer))
      continue;
    if (found == nullptr || sample.headroom() < found->sample.headroom()) found = &domain;
  }
  return found;
}

// Every killer but earlyoom also ends processes for other reasons, far from its threshold.
bool Strikes::judge_signal(KillEvent& kill, const Snapshot& snapshot) const {
  const auto is_near = [](const Earlier* domain) {
    return domain != nullptr &&
           (domain->is_due() || domain->sample.headroom() < domain->sample.capacity() / 10);
  };
  const auto is_watched = [&](int32_t pid) {
    return std::ranges::count(snapshot.processes, pid, [](auto& p) { return p.key.pid; }) > 0;
  };
  kill.killer = killer_named(kill.sender);
  const Earlier* domain = fullest(kill.victim, kill.killer);
  if (kill.killer == Killer::earlyoom) {
    if (domain != nullptr) set_domain(kill, domain->sample);
    return true;
  }
  if (std::ranges::any_of(kernel_kills_, [&](auto& one) { return cleans_up_after(one, kill); }))
    return false;
  // The first workers to go may already have taken the domain far below the threshold.
  if (kill.killer == Killer::ray && is_target(kill.killer, kill.victim) && ray_kill_ &&
      ray_kill_->trigger_pid == kill.trigger_pid && domain != nullptr &&
      kill.time_ns - ray_kill_->time_ns < kRayBatchNs) {
    set_domain(kill, domain->sample);
    return true;
  }
  // Ray and the kubelet act on a peak that samples can miss. Slurm ends a step for many reasons.
  const bool at_threshold =
      kill.killer == Killer::slurm ? domain != nullptr && domain->is_due() : is_near(domain);
  if (!at_threshold || !is_target(kill.killer, kill.victim)) {
    kill.killer = Killer::other;
    domain = fullest(kill.victim, std::nullopt);
    const bool by_the_job = is_watched(kill.trigger_pid) || kill.sender.starts_with("oomcast");
    if (kill.signal != SIGKILL || by_the_job || domain == nullptr ||
        domain->sample.headroom() >= domain->sample.capacity() / 10)
      return false;
  }
  set_domain(kill, domain->sample);
  return true;
}

// The victim is the largest process that has ended, of those that the killer could have chosen.
void Strikes::infer_from_exits(const Snapshot& snapshot, std::vector<KillEvent>& kills) const {
  for (const Earlier& domain : earlier_) {
    const DomainSample& sample = domain.sample;
    if (sample.killer == Killer::kernel || !domain.is_due()) continue;
    const ProcessSample* victim = nullptr;
    int64_t largest = 0;
    for (const ProcessSample& process : snapshot.processes) {
      if (!contains(sample, process) || !is_target(sample.killer, process)) continue;
      largest = std::max(largest, process.memory.rss());
      if (process.end_ns && (victim == nullptr || process.memory.rss() > victim->memory.rss()))
        victim = &process;
    }
    // Ray chooses by the age of the task. The others end the largest process, alone or with more.
    if (victim == nullptr || (sample.killer != Killer::ray && victim->memory.rss() < largest))
      continue;
    KillEvent& kill = kills.emplace_back(KillEvent{.time_ns = snapshot.time_ns,
                                                   .victim = *victim,
                                                   .victim_inferred = true,
                                                   .killer = sample.killer});
    kill.victim.end_ns.reset();
    set_domain(kill, sample);
  }
}

void Strikes::remember(const Snapshot& snapshot, bool found_kill) {
  constexpr int kLongestExit = 3;
  std::vector<Earlier> now;
  for (const DomainSample& sample : snapshot.domains) {
    Earlier& domain = now.emplace_back(Earlier{sample});
    const auto before = std::ranges::find_if(earlier_, [&](const Earlier& one) {
      return one.sample.kind == sample.kind && one.sample.id == sample.id;
    });
    if (before == earlier_.end()) continue;
    domain.rise = std::max(sample.used() - before->sample.used(), before->rise / 2);
    if (!found_kill && before->sample.killer != Killer::kernel && before->is_due() &&
        (!domain.is_due() || sample.killer == Killer::kernel) && before->age < kLongestExit)
      domain = {before->sample, before->rise, before->age + 1};
  }
  earlier_ = std::move(now);
}

std::vector<KillEvent> Strikes::judge(std::vector<KillEvent> kills, const Snapshot& snapshot,
                                      bool has_probes) {
  std::vector<KillEvent> judged;
  std::vector<KillEvent> signalled;
  for (KillEvent& kill : kills) {
    const auto watched =
        std::ranges::find(snapshot.processes, kill.victim.key, &ProcessSample::key);
    if (watched != snapshot.processes.end()) kill.victim.numa_nodes = watched->numa_nodes;
    if (kill.signal != 0) {
      if (!judge_signal(kill, snapshot)) continue;
      if (kill.killer == Killer::ray) ray_kill_ = kill;
      // Ray's victims stay in the order in which it chose them.
      (kill.killer == Killer::ray ? judged : signalled).push_back(std::move(kill));
      continue;
    }
    // Neither the probes nor the counters tell a node that has run out from the whole host.
    const Earlier* domain = fullest(kill.victim, Killer::kernel);
    if (domain != nullptr && domain->sample.kind == DomainKind::numa &&
        (kill.domain == DomainKind::host || kill.victim_inferred))
      set_domain(kill, domain->sample);
    std::erase_if(kernel_kills_,
                  [&](auto& old) { return kill.time_ns - old.time_ns >= kCleanUpNs; });
    kernel_kills_.push_back(kill);
    judged.push_back(std::move(kill));
  }
  // Of a job that is ended as a whole, the report names the largest process first.
  std::ranges::stable_sort(signalled, std::greater(),
                           [](auto& kill) { return kill.victim.memory.rss(); });
  std::ranges::move(signalled, std::back_inserter(judged));
  if (!has_probes && judged.empty()) infer_from_exits(snapshot, judged);
  remember(snapshot, !judged.empty());
  return judged;
}

}  // namespace oomcast
