#include "agent/monitor/holder_search.h"

#include <unistd.h>

#include <algorithm>

#include "agent/analysis/findings/holders.h"
#include "agent/analysis/findings/native_holders.h"
#include "agent/analysis/track/measure.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

std::chrono::nanoseconds interval_for(std::chrono::nanoseconds duration) {
  using namespace std::chrono_literals;
  return std::clamp<std::chrono::nanoseconds>(duration / 40, 50ms, 250ms);
}

}  // namespace

Result<std::unique_ptr<HolderSearch>> HolderSearch::open(const std::vector<int32_t>& pids,
                                                         std::chrono::nanoseconds duration) {
  const WatchOptions watch{.running = {pids.begin(), pids.end()}, .except = {getpid()}};
  auto sampler = Sampler::open({.watch = watch, .source = SourceChoice::procfs});
  if (!sampler) return tl::unexpected(sampler.error());
  return std::make_unique<HolderSearch>(std::move(*sampler), duration);
}

HolderSearch::HolderSearch(std::unique_ptr<Sampler> sampler, std::chrono::nanoseconds duration)
    : source_(std::move(sampler), interval_for(duration)),
      schedule_({.processor_share = kShareWhileAwaited,
                 .shortest_gap = 2 * to_seconds(interval_for(duration).count()),
                 .at_once = true}) {
  schedule_.attach_to(monitor_);
  monitor_.add_sink([this](const NodeState& state) { add(state); });
}

void HolderSearch::add(const NodeState& state) {
  const int64_t bytes = use_of_tree(monitor_.snapshot()).used();
  if (!first_bytes_) began_ns_ = state.time_ns;
  first_bytes_ = first_bytes_.value_or(bytes);
  most_bytes_ = std::max(most_bytes_, bytes);
  for (const Census& census : monitor_.snapshot().censuses) {
    const auto process =
        std::ranges::find(state.processes, census.pid, [](auto& p) { return p.sample.key.pid; });
    if (process != state.processes.end()) latest_[census.pid] = {ref_of(*process), census};
    // Only the empty census that marks an exec is as new as its snapshot.
    if (census.time_ns == state.time_ns) latest_.erase(census.pid);
  }
}

HolderFindings HolderSearch::run(int stop, const std::function<bool()>& done) {
  source_.stop_on(stop);
  monitor_.step();
  monitor_.run([&] { return done() || (monitor_.state() && monitor_.state()->processes.empty()); });
  schedule_.wait();
  monitor_.step();
  return findings();
}

HolderFindings HolderSearch::findings() const {
  HolderFindings found{.growth = static_cast<double>(most_bytes_ - first_bytes_.value_or(0)),
                       .seconds = to_seconds(monitor_.snapshot().time_ns - began_ns_)};
  found.runs_python = std::ranges::any_of(monitor_.snapshot().processes, [](auto& process) {
    return process.facts.command != Command::other;
  });
  std::vector<RankedHolder> ranked;
  for (const auto& [pid, entry] : latest_) {
    const auto& [process, census] = entry;
    std::ranges::move(rank_holders(census, process, 0, 0), std::back_inserter(ranked));
    if (!census.problem.empty()) found.problem = census.problem;
    found.read = found.read || census.problem.empty();
    if (census.complete_since_ns > 0) found.unowned = unowned_memory(census);
    found.gc_enabled = found.gc_enabled && census.gc_enabled;
  }
  found.holders = likeliest_holders(std::move(ranked));
  return found;
}

}  // namespace oomcast
