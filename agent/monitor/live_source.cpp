#include "agent/monitor/live_source.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "agent/base/system.h"

namespace oomcast {

void LiveSource::skip_calm_samples() {
  refresh_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
}

void LiveSource::refresh() {
  constexpr std::chrono::milliseconds kLongestWait(500);
  std::unique_lock lock(mutex_);
  if (!is_stale_) return;
  eventfd_write(refresh_.get(), 1);
  // Sampling has stalled if this runs out, and later requests must not wait for it too.
  if (!sampled_.wait_for(lock, kLongestWait, [&] { return !is_stale_; })) is_stale_ = false;
}

bool LiveSource::wait() {
  if (refresh_) {
    const std::scoped_lock lock(mutex_);
    eventfd_t requests = 0;
    eventfd_read(refresh_.get(), &requests);
    is_stale_ = false;
    sampled_.notify_all();
  }
  Wake wake = sleep();
  while (wake == Wake::due && refresh_ && try_to_skip()) wake = sleep();
  if (wake == Wake::refresh) pacer_.take_back_skip();
  return wake != Wake::stop;
}

bool LiveSource::try_to_skip() {
  const int64_t now_ns = monotonic_ns();
  const auto changes = pacer_.may_skip(now_ns) ? sampler_->check() : std::nullopt;
  if (!changes || !pacer_.skip(now_ns, *changes)) return false;
  const std::scoped_lock lock(mutex_);
  is_stale_ = true;
  return true;
}

LiveSource::Wake LiveSource::sleep() {
  using std::chrono::milliseconds;
  constexpr milliseconds kAfterKill(100);  // leaves the kernel time to finish a group kill
  if (const auto now = Clock::now(); due_ <= now) {
    due_ += interval_;
    if (due_ <= now) due_ = now + interval_;  // samples missed during a stall are skipped
  }
  auto until = sampler_->has_pending_kill() ? std::min(due_, Clock::now() + 3 * kAfterKill) : due_;
  std::array<pollfd, 3> sources{{{stop_, POLLIN, 0},
                                 {sampler_->source().event_fd(), POLLIN, 0},
                                 {refresh_.get(), POLLIN, 0}}};
  while (true) {
    const auto left =
        std::max(std::chrono::ceil<milliseconds>(until - Clock::now()), milliseconds(0));
    poll(sources.data(), sources.size(), static_cast<int>(left.count()));
    if (sources[0].revents != 0) return Wake::stop;
    if (Clock::now() >= until) return Wake::due;
    if (sources[1].revents != 0 && sampler_->source().drain()) {
      until = std::min(until, Clock::now() + kAfterKill);
      sources[1] = sources[2] = {-1, 0, 0};
    } else if (sources[2].revents != 0) {
      return Wake::refresh;
    }
  }
}

void LiveSource::log_missing_probes() {
  if (const auto& reason = sampler_->no_probes()) {
    return log::warning(
        "RUNNING WITHOUT eBPF, from procfs: COW and victims are estimates, mappings are unknown, "
        "and short-lived processes go unseen. The reason: " +
        reason->line());
  }
  for (const ProbeStatus& probe : sampler_->source().health().probes) {
    if (!probe.attached)
      log::warning("probe " + probe.name + " is off, so its figures are missing: " + probe.detail);
  }
}

void LiveSource::add_own_usage(AgentStats& stats) {
  if (const auto now = Clock::now(); now >= measure_due_) {
    measure_due_ = now + std::chrono::seconds(10);
    resident_bytes_ = Procfs().own_rss();
    map_bytes_ = sampler_->source().map_bytes();
  }
  stats.resident_bytes = resident_bytes_;
  stats.map_bytes = map_bytes_;
  stats.cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  stats.probes = sampler_->source().cost();
}

Fd catch_stop_signals(const std::vector<int>& numbers) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : numbers) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Fd(signalfd(-1, &signals, SFD_CLOEXEC));
}

}  // namespace oomcast
