#include "exporters/terminal/tree.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "exporters/text/names.h"

namespace oomcast::terminal {
namespace {

using Members = std::vector<const Process*>;

// A domain lists its workloads by name, and two jobs may run the same script.
bool holds(const Domain& domain, const Workload& workload, const Members& members) {
  if (domain.is().whole_node) return true;
  if (domain.kind == name_of(DomainKind::cgroup)) {
    return std::ranges::any_of(members,
                               [&](auto* p) { return is_within(p->cgroup, domain.cgroup); });
  }
  const auto is_compatible = [](const auto& shared, const auto& own) {
    return shared.second.empty() || shared.second == own.second;
  };
  return std::ranges::count(domain.workloads, workload.name) > 0 &&
         std::ranges::equal(placement_labels(domain.place), placement_labels(workload),
                            is_compatible);
}

std::vector<Branch> branches_of(Members members) {
  const auto is = [](const Process* process, Role role) { return process->role == name_of(role); };
  std::ranges::sort(members, {}, [&](const Process* p) {
    return std::tuple(!is(p, Role::launcher), p->rank, !is(p, Role::trainer), !p->worker, p->worker,
                      p->pid);
  });
  std::vector<Branch> branches;
  std::map<int32_t, size_t> by_pid;
  std::map<std::optional<int32_t>, size_t> by_rank;
  for (const Process* process : members) {
    if (is(process, Role::trainer)) {
      by_pid.emplace(process->pid, branches.size());
      by_rank.emplace(process->rank, branches.size());
      branches.push_back({process});
    } else if (is(process, Role::launcher) || (!process->rank && !by_rank.contains({}))) {
      branches.push_back({process});
    } else if (const auto parent = by_pid.find(process->parent_pid); parent != by_pid.end()) {
      branches[parent->second].children.push_back(process);
    } else {
      const auto [rank, is_new] = by_rank.emplace(process->rank, branches.size());
      if (is_new) branches.emplace_back();
      branches[rank->second].children.push_back(process);
    }
  }
  return branches;
}

}  // namespace

bool matches(const Process& process, std::string_view filter) {
  const auto has = [&](std::string_view text) { return text.find(filter) != std::string::npos; };
  return has(workload_name(process.workload)) || has(process.workload.in.container) ||
         has(process.cgroup);
}

std::vector<Tree> trees_of(const Status& status, std::string_view filter) {
  std::map<Workload, Members> workloads;
  for (const Process& process : status.processes) workloads[process.workload].push_back(&process);
  // By the time left and then by name, so that healthy workloads keep their places.
  std::multimap<double, Tree> ordered;
  for (const auto& [workload, members] : workloads) {
    if (std::ranges::none_of(members, [&](auto* p) { return matches(*p, filter); })) continue;
    Tree tree{workload, {}, branches_of(members)};
    for (const Domain& domain : status.domains) {
      // Trouble that does not put the workload at risk is shown apart, with the domain.
      const bool beside = in_trouble(domain) && domain.at_risk &&
                          std::ranges::count(*domain.at_risk, workload) == 0;
      if (!beside && holds(domain, workload, members)) tree.domains.push_back(&domain);
    }
    std::ranges::sort(tree.domains, [](auto* a, auto* b) { return more_urgent(*a, *b); });
    double seconds = INFINITY;
    if (!tree.domains.empty()) {
      seconds = tree.domains[0]->thrashing ? 0 : tree.domains[0]->seconds.value_or(INFINITY);
    }
    ordered.emplace(seconds, std::move(tree));
  }
  std::vector<Tree> trees;
  trees.reserve(ordered.size());
  for (auto& [seconds, tree] : ordered) trees.push_back(std::move(tree));
  return trees;
}

}  // namespace oomcast::terminal
