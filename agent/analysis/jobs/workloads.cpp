#include "agent/analysis/jobs/workloads.h"

#include <algorithm>
#include <cmath>

#include "agent/base/text.h"

namespace oomcast {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kKeepKilledNs = 3600 * kSecond;
// Kills of one job that are closer than this are one trouble.
constexpr int64_t kInARowNs = 600 * kSecond;
constexpr size_t kMostEnded = 4096;

template <typename Map>
const auto* find_in(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found != map.end() ? &found->second : nullptr;
}

// What the snapshot does not say stays as it was, as while the API server is away.
void update_owner(Owner& owner, const Workload& workload, const ProcessSample& process,
                  const Snapshot& snapshot) {
  if (!workload.in.pod.empty()) {
    const std::string pod = workload.in.name_space + "/" + workload.in.pod;
    if (const auto* controller = find_in(snapshot.pod_owners, pod)) {
      const size_t slash = controller->find('/');
      owner.kind = controller->substr(0, slash);
      owner.name = controller->substr(slash + 1);
    }
    if (const auto* labels = find_in(snapshot.pod_labels, pod)) owner.labels = *labels;
    return;
  }
  const CgroupIds& ids = snapshot.cgroup_ids.of(process.cgroup);
  if (!ids.pod_uid.empty() && !ids.may_be_named_by(process.uid)) return;
  if (const auto* name = process.uid ? find_in(snapshot.user_names, *process.uid) : nullptr)
    owner.user = *name;
  if (const auto* job = find_in(snapshot.slurm_jobs, workload.hpc_job)) {
    if (process.uid == 0U && !job->user.empty()) owner.user = job->user;
    owner.account = job->account;
  }
}

// Such as `kubepods`, whichever pods happen to be in it. A Slurm job's own level may have no
// number, and then shows only in the steps below it.
bool is_above_jobs(const std::string& cgroup, const CgroupIdTable& ids) {
  const auto is_of_job = [](const CgroupIds& of) {
    return !of.pod_uid.empty() || !of.hpc_job.empty() || of.in_slurm_job;
  };
  return !is_of_job(ids.of(cgroup)) && std::ranges::any_of(ids.by_path, [&](const auto& entry) {
    return is_of_job(entry.second) && is_within(entry.first, cgroup) &&
           !entry.first.starts_with(cgroup + "/step_");
  });
}

void keep_common(Owner& common, const Owner& other) {
  for (const auto field : {&Owner::user, &Owner::account, &Owner::kind, &Owner::name}) {
    if (common.*field != other.*field) (common.*field).clear();
  }
  std::erase_if(common.labels, [&](const auto& label) {
    const auto* value = find_in(other.labels, label.first);
    return value == nullptr || *value != label.second;
  });
}

double seconds_left(const DomainState& domain) {
  return domain.thrashing || !domain.forecast.kill ? 0 : domain.forecast.kill->seconds;
}

// Figures in advice drift, and each new wording of it is a new series in Prometheus.
bool says_the_same(const Diagnosis& a, const Diagnosis& b) {
  const auto is_near = [](double x, double y) { return std::abs(x - y) <= 0.05 * std::max(x, y); };
  const auto holder = [](const Diagnosis& one) {
    return one.holders.empty() ? "" : one.holders.front().objects.name;
  };
  return a.cause == b.cause && holder(a) == holder(b) && a.workers_that_fit == b.workers_that_fit &&
         std::ranges::equal(a.remedies, b.remedies, [&](const Remedy& x, const Remedy& y) {
           return x.kind == y.kind && is_near(x.bytes, y.bytes);
         });
}

}  // namespace

// `speaker` is the process whose user is the workload's.
void Workloads::note(const Workload& workload, const ProcessSample& speaker, int64_t started_ns,
                     const Snapshot& snapshot) {
  WorkloadState& state = states_[workload];
  const bool is_same_run = state.started_ns == started_ns;
  // Another user's job of the same name inherits neither the kills nor the advice.
  if (!is_same_run && workload.in.pod.empty() && state.uid && speaker.uid &&
      state.uid != speaker.uid)
    state = {};
  state.started_ns = started_ns;
  state.seen_ns = snapshot.time_ns;
  if (is_same_run && state.uid > 0U && speaker.uid == 0U) return;
  state.uid = speaker.uid;
  update_owner(state.owner, workload, speaker, snapshot);
}

// The oldest process speaks for a workload, but root may only have started it for a user.
void Workloads::add_processes(const Snapshot& snapshot, const std::vector<Identity>& identities) {
  struct Seen {
    const ProcessSample* oldest = nullptr;
    const ProcessSample* speaker = nullptr;
    std::map<Role, int64_t> max_rss;
  };
  std::map<Workload, Seen> all;
  Seen* seen = nullptr;
  for (size_t i = 0; i < identities.size(); ++i) {
    const ProcessSample& process = snapshot.processes[i];
    if (seen == nullptr || identities[i].workload != identities[i - 1].workload)
      seen = &all.try_emplace(identities[i].workload, Seen{&process, &process}).first->second;
    if (seen->speaker->uid == 0U && process.uid > 0U) seen->speaker = &process;
    int64_t& max_rss = seen->max_rss[identities[i].role];
    max_rss = std::max(max_rss, process.memory.max_rss);
  }
  for (const auto& [workload, now] : all) {
    note(workload, *now.speaker, now.oldest->key.start_ns, snapshot);
    auto& max_rss = states_[workload].max_rss;
    for (const auto& [role, bytes] : now.max_rss) max_rss[role] = std::max(max_rss[role], bytes);
  }
}

int32_t Workloads::kills_in_a_row(const Workload& workload, int64_t unix_ns) const {
  const WorkloadState* own = find_in(states_, workload);
  int32_t kills = 0;
  for (const auto& [other, state] : states_) {
    if (state.last_kill_unix_ns > unix_ns - kInARowNs && own != nullptr && own->uid == state.uid &&
        job_of(other) == job_of(workload))
      kills = std::max(kills, state.kills_in_a_row);
  }
  return kills;
}

void Workloads::add_kill(const Snapshot& snapshot, const KillEvent& kill, KillReport& report) {
  const ProcessState& victim = report.victims.back();
  const Workload& workload = victim.identity.workload;
  if (!workload.name.empty() && !states_.contains(workload))
    note(workload, victim.sample, victim.sample.key.start_ns, snapshot);
  WorkloadState& state = states_[workload];
  state.seen_ns = snapshot.time_ns;
  if (report.domain) report.domain->owner = owner_of(*report.domain, snapshot.cgroup_ids);
  // An operator's `kill -9` near a limit gets a report, but sets off no alert.
  if (kill.killer == Killer::other && !has_substring(kill.sender, "oom")) return;

  const int64_t unix_ns = snapshot.unix_ns - (snapshot.time_ns - kill.time_ns);
  const bool is_new = report.victims.size() == 1;
  state.kills_in_a_row = kills_in_a_row(workload, unix_ns) + (is_new ? 1 : 0);
  report.in_a_row = state.kills_in_a_row;
  if (!workload.name.empty()) {
    const int64_t running_ns = kill.time_ns - state.started_ns;
    state.killed_run_ns += std::max<int64_t>(
        std::min(running_ns, unix_ns - state.last_kill_unix_ns.value_or(unix_ns - running_ns)), 0);
  }
  ++state.oom_kills;
  state.last_kill_unix_ns = unix_ns;
  if (!is_new && state.last_victim) return;
  state.last_victim = ref_of(victim);
  state.last_cause = report.domain ? report.domain->diagnosis.cause : Cause::unknown;
  state.last_kind = report.kind;
  // A run that dies before it is diagnosed takes nothing from what the last one has shown.
  if (report.domain && (state.kills_in_a_row == 1 || !report.domain->diagnosis.holders.empty() ||
                        !state.last_kill || state.last_kill->diagnosis.holders.empty()))
    state.last_kill = std::make_shared<const DomainState>(*report.domain);
}

std::optional<Owner> Workloads::owner_of(const DomainState& domain,
                                         const CgroupIdTable& ids) const {
  const DomainSample& sample = domain.sample;
  if (sample.is().whole_node ||
      (sample.kind == DomainKind::cgroup && is_above_jobs(sample.cgroup, ids)))
    return std::nullopt;
  std::optional<Owner> common;
  std::pair<std::string_view, std::string_view> tenant;
  for (const Workload& workload : domain.workloads) {
    const WorkloadState* state = find_in(states_, workload);
    if (state == nullptr) continue;
    const decltype(tenant) own(workload.in.name_space, state->owner.user);
    if (common && own != tenant) return std::nullopt;
    tenant = own;
    keep_common(common ? *common : common.emplace(state->owner), state->owner);
  }
  return common;
}

void Workloads::add_domains(const Snapshot& snapshot, std::vector<DomainState>& domains) {
  std::map<Workload, const DomainState*> nearest;
  for (DomainState& domain : domains) {
    domain.owner = owner_of(domain, snapshot.cgroup_ids);
    if (domain.owner && domain.is_in_trouble() && !domain.at_risk.empty()) {
      const auto due_ns = static_cast<int64_t>(std::min(seconds_left(domain), 1e6) * kSecond);
      domain.in_a_row = INT32_MAX;
      for (const Workload& workload : domain.at_risk) {
        domain.in_a_row =
            std::min(domain.in_a_row, kills_in_a_row(workload, snapshot.unix_ns + due_ns) + 1);
      }
    }
    if (!domain.forecast.alarm) continue;
    for (const Workload& workload : domain.at_risk) {
      const DomainState*& found = nearest[workload];
      if (found == nullptr || seconds_left(domain) < seconds_left(*found)) found = &domain;
    }
  }
  for (auto& [workload, state] : states_) {
    const auto* domain = find_in(nearest, workload);
    if (domain == nullptr) {
      state.alarm.reset();
    } else if (!state.alarm || !says_the_same(state.alarm->diagnosis, (*domain)->diagnosis)) {
      state.alarm = std::make_shared<const DomainState>(**domain);
    }
  }
}

void Workloads::forget_the_old(int64_t now_ns, int64_t keep_ns) {
  std::erase_if(states_, [&](const auto& entry) {
    return now_ns - entry.second.seen_ns > (entry.second.oom_kills > 0 ? kKeepKilledNs : keep_ns);
  });
  if (states_.size() <= kMostEnded) return;
  using Entry = decltype(states_)::const_iterator;
  std::vector<Entry> ended;
  for (auto entry = states_.cbegin(); entry != states_.cend(); ++entry) {
    if (entry->second.seen_ns != now_ns) ended.push_back(entry);
  }
  std::ranges::sort(ended, std::greater(), [](Entry entry) {
    return std::pair(entry->second.oom_kills > 0, entry->second.seen_ns);
  });
  const std::vector<size_t> order =
      fair_order(ended, [](Entry entry) { return share_of(entry->first, entry->second.uid); });
  for (size_t i = kMostEnded; i < order.size(); ++i) states_.erase(ended[order[i]]);
}

}  // namespace oomcast
