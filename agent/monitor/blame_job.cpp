#include "agent/monitor/blame_job.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "agent/base/system.h"
#include "agent/base/units.h"
#include "agent/monitor/holder_search.h"
#include "agent/sources/python/blame_feed.h"
#include "exporters/json/json.h"
#include "exporters/output_kinds.h"
#include "exporters/text/blame.h"
#include "exporters/text/holders.h"

namespace oomcast {
namespace {

Result<std::vector<ProcessState>> list_processes(WatchOptions watch) {
  auto sampler = Sampler::open({.watch = std::move(watch), .source = SourceChoice::procfs});
  if (!sampler) return tl::unexpected(sampler.error());
  LiveSource source(std::move(*sampler));
  Monitor monitor(source);
  return monitor.try_step().map([&] { return monitor.state()->processes; });
}

Result<std::vector<int32_t>> pids_to_capture(const BlameOptions& options) {
  const auto processes =
      list_processes({.below = options.workload ? 0 : options.pid, .except = {getpid()}});
  if (!processes) return tl::unexpected(processes.error());
  const auto own =
      std::ranges::find(*processes, options.pid, [](auto& p) { return p.sample.key.pid; });
  if (options.workload && own == processes->end()) {
    return fail(fmt::format("pid {} is no part of a PyTorch job", options.pid),
                "leave out --workload to look into it and its descendants");
  }
  std::set<int32_t> pids{options.pid};
  for (const ProcessState& process : *processes) {
    if (!options.workload || process.identity.workload == own->identity.workload)
      pids.insert(process.sample.key.pid);
  }
  return std::vector(pids.begin(), pids.end());
}

void add_workers(std::set<int32_t>& workers) {
  for (const ProcessState& process : list_processes({}).value_or(std::vector<ProcessState>())) {
    if (process.identity.role == Role::worker) workers.insert(process.sample.key.pid);
  }
}

struct Look {
  std::optional<StackReading> stacks;
  HolderFindings heap;
};

Result<Look> look_into(const std::vector<int32_t>& pids, const BlameOptions& options,
                       bool with_stacks) {
  const Fd signals = catch_stop_signals();
  auto search = HolderSearch::open(pids, options.duration);
  if (!search) return tl::unexpected(search.error());
  std::optional<Capture> capture;
  if (with_stacks) {
    if (const auto attached = capture.emplace(pids, options.duration).attached(); !attached)
      return tl::unexpected(attached.error());
  }
  fmt::print(stderr, "Sampling {} process{} for {}...\n", pids.size(), pids.size() == 1 ? "" : "es",
             format_duration(to_seconds(options.duration.count())));
  const int64_t end_ns = monotonic_ns() + options.duration.count();
  Look look{.heap = (*search)->run(signals.get(), [&] {
    return capture ? capture->is_over() : monotonic_ns() >= end_ns;
  })};
  if (!capture) return look;
  capture->stop();
  capture->wait();
  look.stacks = capture->take().value_or(StackReading());
  return look;
}

void annotate(Blame& blame, const HolderFindings& heap, const std::set<int32_t>& workers) {
  for (Collector& collector : blame.collectors)
    collector.in_worker = workers.contains(collector.pid);
  blame.measured_growth = heap.growth;
  if (!heap.holders.empty()) set_holder(blame, heap.holders.front());
}

Result<int> print_without_stacks(const HolderFindings& heap, const Error& why, bool json) {
  if (!heap.read && !heap.problem.empty())
    return fail("cannot read the Python heap: " + heap.problem, "for lines, " + why.line());
  log::warning("no lines are named: " + why.line());
  fmt::print("{}", json ? blame_json(std::nullopt, heap.holders) + "\n" : holders_text(heap));
  return 0;
}

}  // namespace

Result<int> blame_job(const BlameOptions& options) {
  const Result<> allowed = check_stack_privileges();
  if (!allowed && !options.folded.empty()) return fail_in("--folded needs stacks", allowed.error());
  if (kill(options.pid, 0) != 0 && errno == ESRCH)
    return fail(fmt::format("there is no process {}", options.pid));
  std::optional<OutputFile> folded;
  if (!options.folded.empty()) {
    auto opened = OutputFile::open(options.folded, kFoldedFile);
    if (!opened) return fail(opened.error().cause, "give --folded another name");
    folded = std::move(*opened);
  }
  std::set<int32_t> workers;
  add_workers(workers);
  auto look = pids_to_capture(options).and_then(
      [&](const auto& pids) { return look_into(pids, options, allowed.has_value()); });
  if (!look) return tl::unexpected(look.error());
  auto& [reading, heap] = *look;
  if (!reading) return print_without_stacks(heap, allowed.error(), options.json);
  add_workers(workers);
  Blame& blame = reading->blame;
  annotate(blame, heap, workers);

  const bool has_news = !heap.holders.empty() || heap.unowned;
  fmt::print("{}", options.json ? blame_json(blame, heap.holders) + "\n"
                                : (has_news ? holders_text(heap) + "\n" : "") + blame_text(blame));
  if (const auto written = folded ? folded->write(folded_stacks(*reading)) : Result<>(); !written)
    return tl::unexpected(written.error());
  const bool unread =
      !blame.notes.empty() && std::ranges::none_of(blame.lines, &BlamedLine::has_frame);
  return unread ? 1 : 0;
}

}  // namespace oomcast
