// Snapshots of this node: one at each interval, and one soon after a kill.
#pragma once

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>

#include "agent/monitor/monitor.h"
#include "agent/monitor/pacer.h"
#include "agent/sources/sampler.h"

namespace oomcast {

class LiveSource : public SnapshotSource {
 public:
  explicit LiveSource(std::unique_ptr<Sampler> sampler, std::chrono::nanoseconds interval = {})
      : sampler_(std::move(sampler)), interval_(interval) {}

  // The source ends as soon as `fd` is readable. With -1 it does not end.
  void stop_on(int fd) { stop_ = fd; }

  // While the node is calm, a check of the domains then stands in for most samples.
  void skip_calm_samples();

  // For another thread. If the last sample was skipped, has it taken, and waits a moment for that.
  void refresh();

  bool wait() override;
  Result<Snapshot> read() override { return sampler_->sample(); }
  void note(const NodeState& state) override { pacer_.note(state); }
  std::vector<SkippedSample> take_skipped() override { return pacer_.take_skipped(); }

  Sampler& sampler() { return *sampler_; }
  void log_missing_probes();

  // Fills in the processor time and memory that this process and its probes use.
  void add_own_usage(AgentStats& stats);

 private:
  using Clock = std::chrono::steady_clock;

  enum class Wake : uint8_t { stop, due, refresh };

  Wake sleep();
  bool try_to_skip();

  std::unique_ptr<Sampler> sampler_;
  std::chrono::nanoseconds interval_;
  int stop_ = -1;
  Pacer pacer_;
  Fd refresh_;  // an eventfd, if samples may be skipped
  std::mutex mutex_;
  std::condition_variable sampled_;
  bool is_stale_ = false;  // under `mutex_`
  Clock::time_point due_;
  Clock::time_point measure_due_;
  int64_t resident_bytes_ = 0;
  int64_t map_bytes_ = 0;
};

// Blocks the signals, and returns a descriptor that is readable once one has arrived. Call before
// any thread starts, so that all threads inherit the mask.
Fd catch_stop_signals(const std::vector<int>& numbers = {SIGTERM, SIGINT});

}  // namespace oomcast
