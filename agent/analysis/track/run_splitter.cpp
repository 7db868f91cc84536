#include "agent/analysis/track/run_splitter.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "agent/analysis/track/keep_largest.h"

namespace oomcast {
namespace {

constexpr size_t kMostEndedRuns = 2048;

bool can_lead_a_run(const ProcessState& process) {
  const Role role = process.identity.role;
  return role == Role::launcher || role == Role::trainer ||
         (role == Role::other && !process.sample.facts.forked &&
          process.sample.memory.anon >= kLeastRunBytes);
}

std::string name_of_run(const ProcessState& process) {
  const ProcessFacts& facts = process.sample.facts;
  if (process.identity.role != Role::other) return process.identity.workload.name;
  return facts.program.empty() ? facts.comm : facts.program;
}

// The program that starts the runs, or a service beside them: it loads no data, and two processes
// that are no smaller live one after the other in its time.
bool outlasts_runs(const RunSpan& span, const std::vector<RunSpan>& all) {
  int64_t first_end = std::numeric_limits<int64_t>::max();
  int64_t last_start = 0;
  for (const RunSpan& other : all) {
    if (other.size < span.size || other.last_seen_ns < span.first_seen_ns ||
        other.first_seen_ns > span.last_seen_ns)
      continue;
    first_end = std::min(first_end, other.last_seen_ns);
    last_start = std::max(last_start, other.first_seen_ns);
  }
  return !span.has_workers && first_end < last_start;
}

void merge(RunSpan& run, const RunSpan& later) {
  const RunSpan earlier = run;
  if (later.size > run.size) run = later;
  run.first_seen_ns = earlier.first_seen_ns;
  run.last_seen_ns = std::max(earlier.last_seen_ns, later.last_seen_ns);
  run.began_ns = std::min(earlier.began_ns, later.began_ns);
  run.ended_ns = std::max(earlier.ended_ns, later.ended_ns);
  run.peak = std::max(earlier.peak, later.peak);
}

}  // namespace

bool RunSplitter::add(int64_t time_ns, const DomainProcesses& job, double high, double used) {
  int64_t largest = 0;
  for (const auto& [key, span] : live_) largest = std::max(largest, span.size);
  auto gone = std::exchange(live_, {});
  for (const Member& member : job.members) {  // parents come first
    const ProcessState& process = *member.state;
    const ProcessSample& sample = process.sample;
    if (const auto parent = live_.find(sample.parent);
        parent != live_.end() && process.identity.role == Role::worker)
      parent->second.has_workers = parent->second.has_workers || sample.facts.worker_handlers;
    auto known = gone.extract(sample.key);
    if (!known && !can_lead_a_run(process)) continue;
    RunSpan& span = live_[sample.key] =
        known
            ? std::move(known.mapped())
            : RunSpan{.key = sample.key, .first_seen_ns = time_ns, .began_ns = sample.key.start_ns};
    span.name = name_of_run(process);
    span.size = std::max(span.size, sample.memory.anon);
    span.last_seen_ns = span.ended_ns = time_ns;
  }

  bool largest_ended = false;
  for (auto& [key, span] : gone) {
    largest_ended = largest_ended || span.size == largest;
    const auto ended = std::ranges::find(job.ended, key, [](auto& p) { return p.sample->key; });
    if (ended != job.ended.end()) span.ended_ns = ended->sample->end_ns.value_or(span.ended_ns);
    if (span.size == largest) span.peak = std::max(span.peak, high);
    ended_.push_back(std::move(span));
  }
  for (auto& [key, span] : live_) span.peak = std::max(span.peak, largest_ended ? used : high);
  if (ended_.size() > kMostEndedRuns)
    keep_largest(ended_, kMostEndedRuns * 3 / 4, [](auto& span) { return span.size; });
  return largest_ended;
}

void RunSplitter::note(const Condition& condition) {
  for (auto& [key, span] : live_) span.condition = condition;
}

std::vector<RunSpan> RunSplitter::runs() const {
  std::vector<RunSpan> all = ended_;
  for (const auto& [key, span] : live_) all.push_back(span);
  std::ranges::stable_sort(all, {}, &RunSpan::first_seen_ns);
  std::vector<RunSpan> runs;
  for (const RunSpan& span : all) {
    if (outlasts_runs(span, all)) continue;
    if (!runs.empty() && span.first_seen_ns <= runs.back().last_seen_ns) {
      merge(runs.back(), span);
    } else {
      runs.push_back(span);
    }
  }
  // A shell becomes its last command by exec, so that process is older than its run.
  for (size_t i = 1; i < runs.size(); ++i)
    runs[i].began_ns = std::max(runs[i].began_ns, runs[i - 1].ended_ns);
  return runs;
}

}  // namespace oomcast
