// Follows the trainers of a domain, to tell where a job begins and ends and what was only start-up.
#pragma once

#include <map>

#include "agent/analysis/track/process_track.h"

namespace oomcast {

// A program without PyTorch must hold this much to be a run, which shells and small tools do not.
inline constexpr int64_t kLeastRunBytes = int64_t{16} << 20;

class JobPhases {
 public:
  enum class Phase : uint8_t {
    running,
    new_job,    // no leader of the last sample is left, as at each run of a sweep
    importing,  // every leader is still loading its libraries
    ended,      // at most workers and helpers are left
  };

  explicit JobPhases(double loaded = 0) : loaded_(loaded) {}

  // Call once a sample.
  Phase update(const DomainSample& domain, const DomainProcesses& processes);

  // Cumulative bytes that are no growth: the imports of a late rank, less what exited ones held.
  [[nodiscard]] double loaded() const { return loaded_; }

 private:
  bool largest_has_ended(const DomainSample& domain, const DomainProcesses& processes);

  std::optional<ProcessKey> largest_;  // a main process that holds most of the domain
  // The trainers, or without any the main processes, with their own memory.
  std::map<ProcessKey, double> leaders_;
  double loaded_;
  bool had_leaders_ = false;
};

}  // namespace oomcast
