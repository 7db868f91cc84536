#include "agent/monitor/monitor.h"

#include <chrono>

#include "agent/analysis/track/placement.h"

namespace oomcast {

Result<> Monitor::try_step() {
  auto snapshot = source_.read();
  if (!snapshot) return tl::unexpected(snapshot.error());
  if (auto history = source_.take_history()) analyzer_.resume_from(std::move(*history));
  snapshot->cgroup_ids = cgroup_ids_in(*snapshot, std::move(snapshot_.cgroup_ids));
  snapshot_ = std::move(*snapshot);
  for (const Decorator& decorate : decorators_) decorate(snapshot_);
  // The append is not synced. It stays on this thread so that the sample is in the file if a group
  // kill ends this process next.
  const auto history = [&] { return analyzer_.history(); };
  if (recorder_ && !record_problems_.check(recorder_->append(snapshot_, history)))
    ++stats_.failed_writes;
  state_ = std::make_shared<const NodeState>(analyzer_.add(snapshot_, source_.take_skipped()));
  source_.note(*state_);
  for (const Sink& sink : sinks_) sink(*state_);
  return {};
}

void Monitor::step() {
  using Clock = std::chrono::steady_clock;
  const auto began = Clock::now();
  ++(read_problems_.check(try_step()) ? stats_.samples : stats_.failed_samples);
  stats_.sample_seconds += std::chrono::duration<double>(Clock::now() - began).count();
  if (report_) report_(stats_);
}

void Monitor::run(const std::function<bool()>& done) {
  while (!done() && source_.wait()) step();
}

}  // namespace oomcast
