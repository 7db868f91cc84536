#include "agent/analysis/judge/precedence.h"

#include <algorithm>
#include <set>

namespace oomcast {
namespace {

double headroom(const DomainGrowth& domain) {
  return static_cast<double>(domain.sample.headroom());
}

bool share_a_workload(const auto& a, const auto& b) {
  return std::ranges::find_first_of(a.workloads, b.workloads) != a.workloads.end();
}

// Whether what `inner` is charged for also fills `outer`. Pages in /dev/shm are charged to the
// cgroup that wrote them.
bool is_inside(const DomainGrowth& inner, const DomainGrowth& outer) {
  const auto& [small, large] = std::tie(inner.sample, outer.sample);
  if (&inner == &outer || small.advisory || large.advisory) return false;
  if (small.kind == DomainKind::job || small.kind == DomainKind::numa)
    return large.kind == DomainKind::host;
  // Summed RSS grows at another pace than real use, so the room in the two does not compare.
  if (small.kind != DomainKind::cgroup || large.kind == DomainKind::job) return false;
  if (large.kind == DomainKind::cgroup) return is_within(small.cgroup, large.cgroup);
  return large.kind == DomainKind::host || share_a_workload(inner, outer);
}

// What an inner limit is known to add to `outer`, in bytes a second.
double rate_within(const DomainGrowth& inner, const DomainGrowth& outer) {
  const bool counts = outer.sample.is().memory || inner.findings.growth.shmem > 0;
  return counts ? std::max(inner.bytes_per_second, 0.0) : 0;
}

// The first sample that shows a trend has no cause yet, but it has the parts that have grown.
bool grows_by_jobs(const Findings& found) {
  if (found.cause != Cause::none) return is_within_jobs(found.cause);
  const Parts& grown = found.growth;
  return grown.cow + grown.workers + grown.main >
         std::max(grown.shmem + grown.kernel + grown.neighbours + grown.other, 0.0);
}

}  // namespace

bool is_shielded(const DomainGrowth& outer, const std::vector<DomainGrowth>& domains) {
  std::vector<const DomainGrowth*> tighter;
  for (const DomainGrowth& inner : domains) {
    // A pod and its container, or a job and its step, often have one limit: either may be what
    // kills.
    const bool alike = inner.sample.capacity() == outer.sample.capacity();
    if (is_inside(inner, outer) && !alike && headroom(inner) < headroom(outer)) {
      tighter.push_back(&inner);
    }
  }
  double rate = 0;
  double room = 0;
  double all_room = 0;
  std::set<Workload> held;
  for (const DomainGrowth* inner : tighter) {
    const auto holds_it = [&](auto* other) { return is_inside(*inner, *other); };
    if (std::ranges::any_of(tighter, holds_it)) continue;
    all_room += headroom(*inner);
    held.insert(inner->workloads.begin(), inner->workloads.end());
    if (rate_within(*inner, outer) == 0) continue;
    rate += rate_within(*inner, outer);
    room += headroom(*inner);
  }
  // A job that is starting has no trend of its own yet, though the host has.
  if (grows_by_jobs(outer.findings) && !held.empty() && held.size() == outer.workloads.size() &&
      all_room < headroom(outer))
    return true;
  return rate > 0.7 * outer.bytes_per_second && room < headroom(outer);
}

bool runs_out_first(const DomainState& domain, const std::vector<DomainState>& domains) {
  const auto& kill = domain.forecast.kill;
  return kill && std::ranges::none_of(domains, [&](const DomainState& other) {
           return other.forecast.kill && other.forecast.kill->seconds < kill->seconds &&
                  share_a_workload(domain, other);
         });
}

bool repeats_outer_limit(const DomainState& domain, const std::vector<DomainState>& domains) {
  const DomainSample& inner = domain.sample;
  return !inner.cgroup.empty() && std::ranges::any_of(domains, [&](const DomainState& wider) {
    const DomainSample& outer = wider.sample;
    return outer.kind == inner.kind && outer.limit == inner.limit && outer.cgroup != inner.cgroup &&
           is_within(inner.cgroup, outer.cgroup) && wider.workloads == domain.workloads;
  });
}

}  // namespace oomcast
