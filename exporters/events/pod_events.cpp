#include "exporters/events/pod_events.h"

#include <algorithm>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "exporters/text/messages.h"
#include "exporters/text/names.h"
#include "exporters/text/owner_advice.h"

namespace oomcast {
namespace {

struct Budget {
  double burst;
  double refill_seconds;
};
constexpr Budget kPerPod{6, 300};
constexpr Budget kPerNamespace{40, 6};
constexpr Budget kPerNode{100, 2};

constexpr double kRenewAfter = 3000;  // the API server drops an Event after an hour
constexpr size_t kLongestMessage = 1024;

// Inside a pod, its cgroup's long path tells the reader nothing.
std::string place(DomainKind kind, const std::string& cgroup, int64_t limit, bool in_pod) {
  const std::string name = short_name({.kind = kind, .limit = limit});
  return in_pod || cgroup.empty() ? name : name + " of cgroup " + cgroup;
}

// Whoever can read a pod's Events may have no access to the pods that it shares a limit with.
DomainState as_told_to(const std::string& pod, DomainState domain,
                       const std::vector<ProcessState>& processes, const CgroupIdTable& ids) {
  if (ids.of(domain.sample.cgroup).pod_uid == pod) return domain;
  const auto is_elsewhere = [&](const ProcessRef& named) {
    return std::ranges::none_of(processes, [&](const ProcessState& process) {
      return process.sample.key.pid == named.pid && ids.of(process.sample.cgroup).pod_uid == pod;
    });
  };
  return without_others(std::move(domain), is_elsewhere);
}

}  // namespace

std::vector<PodEvent> EventPlanner::plan(const NodeState& state) {
  now_ = to_seconds(state.time_ns);
  unix_ns_ = state.unix_ns;
  ids_ = state.cgroup_ids;
  std::erase_if(busy_until_, [&](const auto& budget) { return budget.second <= now_; });
  plan_kills(state);
  plan_all_clears(state);
  for (const auto& [pod, alarmed] : alarmed_pods(state)) plan_warning(pod, alarmed, state);
  is_first_plan_ = false;
  return std::exchange(planned_, {});
}

// Kills have budgets of their own, so that they and forecasts cannot crowd each other out.
void EventPlanner::add(const std::string& name_space, PodEvent event) {
  const std::string kind = event.reason == "OOMKill" ? "kills of " : "";
  std::vector<std::pair<std::string, Budget>> budgets{{kind + event.subject.pod_uid, kPerPod},
                                                      {kind + "the node", kPerNode}};
  if (!name_space.empty()) budgets.emplace_back(kind + "namespace " + name_space, kPerNamespace);
  const auto has_room = [&](const auto& budget) {
    const auto& [name, size] = budget;
    const double until = busy_until_.try_emplace(name, now_).first->second;
    return until - now_ < (size.burst - 0.5) * size.refill_seconds;
  };
  if (!std::ranges::all_of(budgets, has_room)) {
    ++suppressed_;
    return;
  }
  for (const auto& [name, size] : budgets) busy_until_[name] += size.refill_seconds;
  event.message = printable(event.message).substr(0, kLongestMessage);
  planned_.push_back(std::move(event));
}

// One Event for each report and pod.
void EventPlanner::plan_kills(const NodeState& state) {
  for (const KillReport& report : state.new_reports) {
    if (std::exchange(last_report_, report.id) != report.id) pods_of_last_report_.clear();
    for (const ProcessState& victim : report.victims) {
      const std::string pod = ids_.of(victim.sample.cgroup).pod_uid;
      if (pod.empty() || !pods_of_last_report_.insert(pod).second) continue;
      warned_.erase(pod);
      std::string message = describe_kill(report, victim,
                                          place(report.kind, report.cgroup, report.limit,
                                                ids_.of(report.cgroup).pod_uid == pod)) +
                            ".";
      if (report.group && report.killer == Killer::kernel)
        message += " The kernel kills its whole cgroup with it.";
      if (report.domain)
        message +=
            " " + explanation(as_told_to(pod, *report.domain, report.processes, ids_).diagnosis);
      add(victim.identity.workload.in.name_space,
          {ids_.of(victim.sample.cgroup), "OOMKill", message, true, report.unix_ns});
    }
  }
}

// Of the alarms that put each pod at risk, one with news, or else the most pressing.
std::map<std::string, EventPlanner::Alarmed> EventPlanner::alarmed_pods(
    const NodeState& state) const {
  const auto urgency = [](const DomainState& domain) {
    return domain.thrashing || !domain.forecast.kill ? -1 : domain.forecast.kill->seconds;
  };
  std::map<std::string, Alarmed> found;
  for (const DomainState& domain : state.domains) {
    if (!domain.forecast.alarm || urgency(domain) > horizon_) continue;
    std::set<std::string_view> seen;
    for (const ProcessState& process : state.processes) {
      const ProcessSample& sample = process.sample;
      if (!contains(domain.sample, sample)) continue;
      if (std::ranges::count(domain.at_risk, process.identity.workload) == 0) continue;
      const std::string pod =
          seen.insert(sample.cgroup).second ? ids_.of(sample.cgroup).pod_uid : "";
      if (pod.empty()) continue;
      Alarmed& alarmed = found[pod];
      if (alarmed.domain == nullptr ||
          std::pair(domain.news == News::none, urgency(domain)) <
              std::pair(alarmed.domain->news == News::none, urgency(*alarmed.domain)))
        alarmed = {&domain, sample.cgroup, process.identity.workload.in.name_space};
    }
  }
  return found;
}

void EventPlanner::plan_warning(const std::string& pod, const Alarmed& alarmed,
                                const NodeState& state) {
  const auto warned = warned_.find(pod);
  if (warned != warned_.end() && alarmed.domain->news == News::none &&
      now_ - warned->second.time <= kRenewAfter)
    return;
  const DomainState domain = as_told_to(pod, *alarmed.domain, state.processes, ids_);
  const DomainSample& sample = domain.sample;
  warned_[pod] = {alarmed.cgroup, alarmed.name_space, sample, domain.job_began, now_};
  if (is_first_plan_ && domain.news == News::none) return;  // it was told before a restart
  const std::string where =
      place(sample.kind, sample.cgroup, sample.limit, ids_.of(sample.cgroup).pod_uid == pod);
  const bool stuck = domain.thrashing || !domain.forecast.kill;
  const std::string message =
      stuck ? "Stuck at " + where + " without a kill." : warning(domain, where);
  add(alarmed.name_space, {ids_.of(alarmed.cgroup), stuck ? "MemoryThrashing" : "OOMKillPredicted",
                           message + " " + explanation(domain.diagnosis), true, unix_ns_});
}

// A pod that was warned gets one if its job lives on and is known to fit.
void EventPlanner::plan_all_clears(const NodeState& state) {
  std::erase_if(warned_, [&](const auto& entry) {
    const Warned& warned = entry.second;
    const auto domain = std::ranges::find_if(
        state.domains, [&](auto& one) { return is_same_domain(one.sample, warned.domain); });
    const auto in_pod = [&](const ProcessState& process) {
      return process.sample.cgroup == warned.cgroup;
    };
    if (domain == state.domains.end() || domain->job_began != warned.job_began ||
        std::ranges::none_of(state.processes, in_pod))
      return true;
    if (domain->forecast.alarm || domain->forecast.outlook != Outlook::fits) return false;
    add(warned.name_space, {ids_.of(warned.cgroup), "OOMKillAverted",
                            "No longer expected to run out of memory.", false, unix_ns_});
    return true;
  });
}

}  // namespace oomcast
