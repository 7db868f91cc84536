// The sink that keeps the record of each job in the state directory, from a thread of its own.
#pragma once

#include <atomic>

#include "agent/analysis/analyzer.h"
#include "agent/base/log.h"
#include "agent/monitor/save_timer.h"
#include "agent/monitor/writer_thread.h"
#include "agent/storage/state_dir.h"

namespace oomcast {

class JobKeeper {
 public:
  // Gives the analyzer the stored records. `serve` gets the finished jobs now and after each
  // change.
  JobKeeper(Analyzer& analyzer, const StateDir& dir, size_t most_jobs,
            std::function<void(JobRecords)> serve);

  void add(const NodeState& state);

  // Saves the running jobs too, and waits until all writes have ended.
  void finish();

  [[nodiscard]] int64_t failed_writes() const { return failed_writes_; }

 private:
  void publish();
  void save();

  const StateDir& dir_;
  const std::function<void(JobRecords)> serve_;
  const JobLedger& ledger_;
  int64_t changes_ = 0;  // of the ledger, when it was last published
  JobRecords finished_;
  SaveTimer timer_;
  std::atomic<int64_t> failed_writes_ = 0;
  log::Recurring problems_;  // used by the writer only
  WriterThread writer_;
};

}  // namespace oomcast
