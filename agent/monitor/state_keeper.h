// The sink that keeps the history and each owner's newest kill reports in the state directory. Each
// of the two has a writer thread, so sampling never waits for the disk.
#pragma once

#include <atomic>

#include "agent/analysis/analyzer.h"
#include "agent/base/log.h"
#include "agent/monitor/save_timer.h"
#include "agent/monitor/writer_thread.h"
#include "agent/storage/state_dir.h"
#include "exporters/http/api.h"

namespace oomcast {

class StateKeeper {
 public:
  // Loads the stored reports; a damaged one is named in the log and left in place. `serve` gets the
  // reports after each change, on any thread. It starts threads, so drop capabilities first.
  StateKeeper(const StateDir& dir, size_t most_reports, std::function<void(ReportTexts)> serve);

  // Continues from the stored history, if there is one from this boot and it can be read.
  [[nodiscard]] Analyzer restore_analyzer() const;

  void add(const NodeState& state, const Analyzer& analyzer);

  // Saves the final history, and waits until all writes have ended.
  void finish(const Analyzer& analyzer);

  [[nodiscard]] int64_t failed_writes() const { return failed_writes_; }

 private:
  void keep_report(const KillReport& report);
  void trim_reports();
  Result<> store_reports(const ReportTexts& reports);
  void save_history(const Analyzer& analyzer);

  const StateDir& dir_;
  const size_t most_reports_;
  const std::function<void(ReportTexts)> serve_;
  const std::string boot_id_;
  std::atomic<int64_t> failed_writes_ = 0;
  std::atomic<bool> retry_reports_ = false;

  // Used by the sampling thread only.
  ReportTexts reports_;
  std::vector<std::pair<std::string, Share>> shares_;  // of those, by id, oldest first
  int64_t writer_idle_ns_ = 0;  // the last sample at which no report was being written
  SaveTimer timer_;
  bool has_unsaved_news_ = false;

  // Each is used by one writer thread only.
  ReportTexts stored_reports_;
  log::Recurring report_problems_;
  log::Recurring history_problems_;

  WriterThread report_writer_;
  WriterThread history_writer_;
};

}  // namespace oomcast
