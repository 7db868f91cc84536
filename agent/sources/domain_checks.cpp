#include "agent/sources/domain_checks.h"

#include <algorithm>

namespace oomcast {

std::optional<DomainSample> DomainChecks::read_again(Sampled& sampled,
                                                     const std::optional<MemoryMount>& mount) {
  const DomainSample& before = sampled.domain;
  if (before.kind == DomainKind::shm) return Procfs().read_shm(sampled.pid);
  if (before.kind == DomainKind::host) {
    const auto host = read_meminfo(proc_);
    return host ? std::optional<DomainSample>(*host) : std::nullopt;
  }
  if (!mount) return std::nullopt;
  constexpr size_t kMostKeptOpen = 64;  // each takes five descriptors
  if (!sampled.files) {
    sampled.files.emplace(mount->folder_of(before.cgroup).value_or("") / "",
                          domains_.size() <= kMostKeptOpen);
  }
  auto now = read_cgroup_use(*mount, *sampled.files);
  if (!now) return now;
  now->id = before.id;
  // On v1 this includes reclaimable memory, which takes the process table to leave out.
  if (!mount->v2) now->kernel = before.kernel;
  return now;
}

std::optional<std::vector<UseChange>> DomainChecks::read(const std::optional<MemoryMount>& mount) {
  std::vector<UseChange> changes;
  bool shmem_has_moved = true;  // on the host, which comes first
  for (Sampled& sampled : domains_) {
    const DomainSample& before = sampled.domain;
    const auto now =
        before.kind == DomainKind::shm && !shmem_has_moved ? before : read_again(sampled, mount);
    if (!now || now->id != before.id || now->limit != before.limit) return std::nullopt;
    if (before.kind == DomainKind::host) shmem_has_moved = now->shmem != before.shmem;
    const int64_t cached = std::max<int64_t>(now->page_cache - before.page_cache, 0);
    changes.push_back({before.kind, before.id, now->used() - before.used(),
                       now->highest_charge - before.highest_charge - cached});
  }
  return changes;
}

}  // namespace oomcast
