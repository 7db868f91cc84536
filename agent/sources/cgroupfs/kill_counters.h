// OOM kills without probes: a cgroup's counter says that there was one, and the victim is inferred
// from which processes went.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/sources/cgroupfs/mount.h"
#include "agent/sources/source.h"

namespace oomcast {

class KillCounters {
 public:
  explicit KillCounters(MemoryMount mount) : mount_(std::move(mount)) {}

  // Call once a sample, with the watched processes' cgroups. `gone` left since the last call.
  // `host_kills` is the count in /proc/vmstat.
  std::vector<KillEvent> update(const std::set<std::string>& cgroups,
                                const std::vector<TaskReading>& gone, const Snapshot& snapshot,
                                int64_t host_kills = 0);

  // For the kills that `update` could not name, if their victims have gone since.
  std::vector<KillEvent> name_among(const std::vector<TaskReading>& gone);

  // The counter moves before the victim is gone, so a kill can take a further sample to name.
  [[nodiscard]] bool is_waiting() const;

 private:
  struct Counter {
    int64_t kills = 0;
    int64_t group_kills = 0;
    int64_t unnamed = 0;
    bool group = false;
    int waited = 0;
    int64_t seen_ns = 0;                // when the unnamed kills were first counted
    std::vector<ProcessSample> left;    // at this sample
    std::vector<DomainSample> domains;  // above it, at the last sample before the kills
  };

  [[nodiscard]] std::string counting_level(std::string cgroup) const;
  bool read(const std::string& level, Counter& counter) const;
  void note_gone(const std::vector<TaskReading>& gone);
  void count(int64_t now_ns, int64_t host_kills);
  static void name_victims(const std::string& level, Counter& counter, bool last_chance,
                           std::vector<KillEvent>& kills);

  MemoryMount mount_;
  int64_t host_kills_ = 0;
  std::map<std::string, Counter> counters_;
};

}  // namespace oomcast
