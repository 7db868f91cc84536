// Decides when a job's DataLoader workers are replaced, and whether that has helped.
#pragma once

#include <set>

#include "agent/model/state.h"

namespace oomcast {

// All times are seconds since the job began.
class WorkerJudge {
 public:
  struct Decision {
    bool prevents_kill = false;  // new workers are expected to, so no save is needed
    bool asks = false;
    std::string failure;  // why it stops asking, at the sample at which it does
  };

  explicit WorkerJudge(double interval) : interval_(interval) {}

  void note(const Rescue& report);

  // Call once a sample. `workers` are the live processes that their loaders can replace.
  Decision judge(double now, const NodeState& state, const DomainState& nearest,
                 const std::vector<const ProcessState*>& workers);

 private:
  // From a request until it is known whether it has helped.
  struct Replacement {
    std::set<ProcessKey> old_workers;
    double headroom = 0;  // at the request
    double least_headroom = 0;
    double most_headroom = 0;
    int loaders_at_work = 0;
    std::optional<int> samples_since_done;
  };

  // What the first replacement has taught about the trainers that are running.
  struct Lesson {
    DomainSample limit;
    std::set<ProcessKey> parents;  // of the workers
    double headroom = 0;           // at which they are replaced, whatever the forecast
    double most_freed = 0;
    double cost = 0;  // these two are of the last replacement
    double done_at = 0;
    std::optional<double> failed_at_headroom;
  };

  Decision follow(Replacement& replacement, Lesson& lesson, double headroom,
                  const std::vector<const ProcessState*>& workers);
  // `risen` is since the sample before.
  [[nodiscard]] bool is_due(const DomainState& limit, double risen) const;

  double interval_;
  double last_headroom_ = 0;
  std::optional<Replacement> replacement_;
  std::optional<Lesson> lesson_;
};

}  // namespace oomcast
