// The kinds of thing that can run out, and all that differs between them in the analysis.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace oomcast {

// `job` is a Slurm job whose memory Slurm adds up itself, and `numa` some of the host's NUMA nodes.
enum class DomainKind : uint8_t { cgroup, host, shm, job, numa, last = numa };

struct KindOfDomain {
  std::string_view name;   // in JSON and labels
  std::string_view words;  // for a reader who knows the job
  std::string_view label;  // comes before its path or number, for a reader who does not
  bool memory;             // it holds the processes' own memory, and running out ends in a kill
  bool requested;          // its size is what someone asked for
  bool whole_node;         // jobs come and go in it, and its size needs no mention
  bool cached;             // it has a page cache, which it rereads when it is nearly full
};

inline constexpr std::array<KindOfDomain, static_cast<size_t>(DomainKind::last) + 1> kDomainKinds{{
    {"cgroup", "the memory limit", "cgroup ", true, true, false, true},
    {"host", "the node's memory", "the host", true, false, true, true},
    {"shm", "/dev/shm", "/dev/shm ", false, false, false, false},
    {"job", "the job's --mem", "the --mem of job ", true, true, false, false},
    {"numa", "the memory of its NUMA nodes", "NUMA node ", true, false, false, true},
}};
static_assert(!kDomainKinds.back().name.empty());

constexpr const KindOfDomain& facts_of(DomainKind kind) {
  return kDomainKinds.at(static_cast<size_t>(kind));
}
constexpr std::string_view name_of(DomainKind kind) {
  return facts_of(kind).name;
}

}  // namespace oomcast
