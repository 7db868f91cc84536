// The watcher's part in keeping a job alive: it passes the judges' requests to the job, and the
// job's reports to the analysis.
#pragma once

#include "agent/analysis/rescue/saves.h"
#include "agent/analysis/rescue/workers.h"
#include "agent/launch/job_status.h"
#include "agent/launch/rank_exits.h"
#include "agent/launch/save_trigger.h"
#include "agent/launch/step_share.h"

namespace oomcast {

class Rescuer {
 public:
  // `status_fd` is from open_status_file(), or -1 for a job that cannot reach one, and so can only
  // be told by a signal or a command. `most_restarts` is that of --restart.
  Rescuer(int status_fd, std::chrono::nanoseconds interval, const SaveOptions& save,
          std::optional<int> most_restarts);

  // Call these two for each sample.
  void add_to(Snapshot& snapshot);
  void consider(const NodeState& state, const StepShare& step);

  // Whether the kill that is foreseen will be prevented by new workers.
  [[nodiscard]] bool replaces_workers() const { return replaces_workers_; }

  // Whether the command, or a rank under its launcher, has stopped to be started again.
  bool has_stopped_for_restart(const Ending& ending);
  // Whether to do that. `so_far` must be from a sample after the stop.
  bool agrees_to_restart(const Ending& ending, const Rescues& so_far);
  // `problem` is empty if the command runs again.
  void note_restart(std::string problem);

 private:
  [[nodiscard]] bool has_stopped() const { return restart_ == Rescue::State::told; }
  void read_reports();
  void note(Rescue report);
  void note_now(Rescue::Kind kind, Rescue::State state, std::string detail = "");
  std::vector<const ProcessState*> replaceable_workers(const NodeState& state,
                                                       const StepShare& step);

  StatusFile file_;
  double interval_;
  std::optional<int> most_restarts_;
  double began_ = 0;  // these two are in seconds of CLOCK_MONOTONIC
  double workers_outdated_at_ = 0;
  SaveJudge saves_;
  SaveTrigger trigger_;
  WorkerJudge workers_;
  RankExits ranks_;
  std::vector<Rescue> unsampled_;
  std::map<int32_t, int> replaceable_;  // by PID, with the samples for which each has been missing
  bool replaces_workers_ = false;
  std::optional<Rescue::State> restart_;   // how far the latest one has got
  std::optional<double> exit_after_save_;  // of a rank, whose exit status is not known
  int restarts_ = 0;
};

}  // namespace oomcast
