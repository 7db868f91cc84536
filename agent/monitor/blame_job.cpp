#include "agent/monitor/blame_job.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "agent/base/system.h"
#include "agent/base/units.h"
#include "agent/monitor/holder_search.h"
#include "agent/monitor/running_job.h"
#include "agent/sources/python/blame_feed.h"
#include "exporters/json/json.h"
#include "exporters/output_kinds.h"
#include "exporters/text/blame.h"
#include "exporters/text/holders.h"

namespace oomcast {
namespace {

// Without --duration. The first gives rates and lines enough samples.
constexpr std::chrono::seconds kShortestLook(10);
constexpr std::chrono::seconds kLongestLook(120);

Result<std::vector<int32_t>> pids_to_capture(const BlameOptions& options) {
  auto processes = list_processes({.below = options.workload ? 0 : options.pid});
  if (!processes) return tl::unexpected(processes.error());
  if (options.workload) *processes = workload_of(options.pid, std::move(*processes));
  if (options.workload && processes->empty()) {
    return fail(fmt::format("pid {} is no part of a PyTorch job", options.pid),
                "leave out --workload to look into it and its descendants");
  }
  std::set<int32_t> pids{options.pid};
  for (const ProcessState& process : *processes) pids.insert(process.sample.key.pid);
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
  using std::chrono::nanoseconds;
  const bool is_fixed = options.duration.count() > 0;
  const nanoseconds shortest = is_fixed ? options.duration : kShortestLook;
  const nanoseconds longest = is_fixed ? options.duration : kLongestLook;
  const Fd signals = catch_stop_signals();
  auto opened = HolderSearch::open(pids, shortest);
  if (!opened) return tl::unexpected(opened.error());
  HolderSearch& search = **opened;
  std::optional<Capture> capture;
  if (with_stacks) {
    if (const auto attached = capture.emplace(pids, longest).attached(); !attached)
      return tl::unexpected(attached.error());
  }
  const auto words = [](nanoseconds time) { return format_duration(to_seconds(time.count())); };
  fmt::print(stderr, "Sampling {} process{} {}...\n", pids.size(), pids.size() == 1 ? "" : "es",
             is_fixed ? "for " + words(longest)
                      : "until the holder is known, for " + words(longest) + " at most");
  const int64_t began_ns = monotonic_ns();
  nanoseconds progress_due = shortest;
  Look look{.heap = search.run(signals.get(), [&] {
    const nanoseconds passed(monotonic_ns() - began_ns);
    if (capture ? capture->is_over() : passed >= longest) return true;
    if (is_fixed || passed < shortest) return false;
    const HolderFindings found = search.findings();
    if (!found.may_learn_more()) return true;
    if (passed >= progress_due) {
      fmt::print(stderr, "  {}: {}\n", words(progress_due), progress_text(found));
      progress_due += shortest;
    }
    return false;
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
