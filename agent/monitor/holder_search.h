// Looks for what holds the growth of some running processes, over seconds or minutes.
#pragma once

#include "agent/monitor/census_schedule.h"
#include "agent/monitor/live_source.h"

namespace oomcast {

class HolderSearch {
 public:
  // Of these processes and their descendants. `duration` is the least time that the search will
  // have.
  static Result<std::unique_ptr<HolderSearch>> open(const std::vector<int32_t>& pids,
                                                    std::chrono::nanoseconds duration);
  HolderSearch(std::unique_ptr<Sampler> sampler, std::chrono::nanoseconds duration);

  // Takes samples until `done`, until `stop` is readable, or until the processes have ended.
  HolderFindings run(int stop, const std::function<bool()>& done);
  [[nodiscard]] HolderFindings findings() const;  // so far

 private:
  void add(const NodeState& state);

  LiveSource source_;
  CensusSchedule schedule_;
  Monitor monitor_{source_};
  std::map<int32_t, std::pair<ProcessRef, Census>> latest_;  // by PID
  std::optional<int64_t> first_bytes_;
  int64_t most_bytes_ = 0;
  int64_t began_ns_ = 0;
};

}  // namespace oomcast
