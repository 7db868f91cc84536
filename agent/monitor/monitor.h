// The loop that every command runs: source, decorators, recording, Analyzer, sinks.
#pragma once

#include "agent/analysis/analyzer.h"
#include "agent/base/log.h"
#include "agent/storage/recorder.h"

namespace oomcast {

class SnapshotSource {
 public:
  virtual ~SnapshotSource() = default;

  // Returns when the next snapshot is due. False if there is no further one.
  virtual bool wait() = 0;
  virtual Result<Snapshot> read() = 0;

  // Gets the result of each snapshot.
  virtual void note(const NodeState& /*state*/) {}

  // The samples that were left out before the snapshot that was just read.
  virtual std::vector<SkippedSample> take_skipped() { return {}; }

  // Not empty if the analysis must restart from this history before the next snapshot.
  virtual std::optional<SavedHistory> take_history() { return std::nullopt; }
};

class Monitor {
 public:
  using Decorator = std::function<void(Snapshot&)>;
  using Sink = std::function<void(const NodeState&)>;

  explicit Monitor(SnapshotSource& source) : source_(source) {}

  // Decorators add readings to a snapshot before it is recorded. Both kinds run in the order added.
  void add_decorator(Decorator decorator) { decorators_.push_back(std::move(decorator)); }
  void add_sink(Sink sink) { sinks_.push_back(std::move(sink)); }
  void record_to(Recorder recorder) { recorder_ = std::move(recorder); }

  // `report` gets the loop's counters after each step(), also after one that failed.
  void report_stats_to(std::function<void(AgentStats)> report) { report_ = std::move(report); }

  // Processes one snapshot, without waiting for it. step() logs and counts a failure to read it.
  Result<> try_step();
  void step();

  // Takes a step whenever one is due, until the source ends or `done` returns true.
  void run(const std::function<bool()>& done = [] { return false; });

  // The latest snapshot and its result, which is null before the first.
  [[nodiscard]] const Snapshot& snapshot() const { return snapshot_; }
  [[nodiscard]] const std::shared_ptr<const NodeState>& state() const { return state_; }
  Analyzer& analyzer() { return analyzer_; }

 private:
  SnapshotSource& source_;
  std::vector<Decorator> decorators_;
  std::optional<Recorder> recorder_;
  Analyzer analyzer_;
  std::vector<Sink> sinks_;
  std::function<void(AgentStats)> report_;
  Snapshot snapshot_;
  std::shared_ptr<const NodeState> state_;
  AgentStats stats_;
  log::Recurring read_problems_;
  log::Recurring record_problems_;
};

}  // namespace oomcast
