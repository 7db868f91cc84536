#include "agent/sources/ebpf/copy_estimates.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "agent/base/units.h"

namespace oomcast {
namespace {

constexpr double kFadeFaults = 30'000;  // measurements fade over about this many measured faults
constexpr double kFewestForCheck = 64;
constexpr double kFewestForCorrection = 2000;
constexpr double kRssSlack = 64;  // pages by which the kernel's RSS counters can lag
constexpr double kLeastError = 0.01;
constexpr double kLeastErrorWithoutFlushes = 0.25;
constexpr int64_t kSmallestMarked = int64_t{1} << 20;
constexpr size_t kMunmap = 1;  // these two index kMappingCalls
constexpr size_t kBrk = 3;

}  // namespace

// False candidates come with the other faults, as the flushes for memory that is freed do. While
// they are few, they are subtracted, which keeps a burst of copies whole. Otherwise their noise
// would exceed the copies, and the candidates are scaled.
double CopyEstimates::predict(const Faults& measured, const Faults& stretch) {
  constexpr double kRare = 0.02;
  constexpr double kPriorFaults = 16;
  const double per_other_fault =
      (measured.candidates - measured.copies) / (measured.all - measured.copies + kPriorFaults);
  const bool subtracts = per_other_fault < kRare ||
                         (per_other_fault < 0.5 && measured.copies > measured.candidates / 2);
  const double copies =
      subtracts ? (stretch.candidates - per_other_fault * stretch.all) / (1 - per_other_fault)
                : stretch.candidates * measured.copies / measured.candidates;
  return std::clamp(copies, 0.0, stretch.all);
}

CopyEstimates::Faults CopyEstimates::stretch_to(const Counters& now, const Process& process) {
  const Counters& last = process.last;
  Faults stretch{.all = static_cast<double>(now.faults - last.faults),
                 .copies = static_cast<double>(std::max<int64_t>(now.copies - last.copies, 0))};
  const auto grown = static_cast<double>(std::max<int64_t>(now.resident - last.resident, 0));
  stretch.possible = std::max(stretch.all - grown, 0.0);
  if (now.resident == 0 || now.exec_id != last.exec_id) {  // the address space is gone
    stretch.candidates = process.candidate_share * stretch.all;
  } else if (now.flushes) {
    const int64_t flushes = *now.flushes - last.flushes.value_or(0) - (now.unmaps - last.unmaps);
    // One fault can bring in a huge page, and then the growth says nothing about the faults.
    const double without_growth = grown > stretch.all ? stretch.all : stretch.all - grown;
    stretch.candidates = std::min(static_cast<double>(flushes), without_growth + kRssSlack);
  } else {
    // Memory that was unmapped, or that brk gave and took back, was filled by other faults.
    const int64_t refilled = now.resident - last.resident + now.unmapped - last.unmapped;
    stretch.candidates = stretch.all - std::max({grown, static_cast<double>(refilled),
                                                 static_cast<double>(now.heap - last.heap)});
  }
  stretch.candidates = std::clamp(stretch.candidates, 0.0, stretch.all);
  return stretch;
}

// How far off the prediction for this stretch would have been stands for the unchecked ones. A long
// stretch also corrects them. What was reported cannot fall, but later copies make up for it.
void CopyEstimates::measure(const Faults& stretch, Process& process) {
  Faults& measured = process.measured;
  const double predicted = predict(measured, stretch);
  const double missed = (predicted - stretch.copies) / stretch.all;
  const bool corrects = stretch.all >= kFewestForCorrection;
  // Earlier measurements are dropped if they are off by a third, and by more than chance allows.
  const double larger = std::max(predicted, stretch.copies);
  const bool has_changed = corrects && std::abs(predicted - stretch.copies) >
                                           std::max(larger / 3, 4 * std::sqrt(larger));
  const double kept = has_changed ? 0
                                  : std::exp(-stretch.all / kFadeFaults) *
                                        std::min(kFadeFaults / std::max(measured.all, 1.0), 1.0);
  measured = {kept * measured.all + stretch.all, kept * measured.candidates + stretch.candidates,
              kept * measured.copies + std::min(stretch.copies, stretch.all)};
  if (stretch.all < kFewestForCheck) return;
  const Faults unchecked = std::exchange(process.unchecked, {});
  process.variance += std::pow(missed * unchecked.all, 2);
  if (corrects) process.estimated += predict(measured, unchecked) - unchecked.copies;
}

// Once a fork has ended, its parent's writes take a fault each and copy nothing. Only a count of
// flushes tells those from copies. Without one they are `in_doubt`, and go by what was measured.
void CopyEstimates::estimate(const Faults& stretch, bool in_doubt, Process& process) {
  const Faults& measured = process.measured;
  const bool is_unknown = in_doubt && measured.copies < kFewestForCorrection;
  const double copies = std::max(is_unknown ? 0 : predict(measured, stretch), stretch.copies);
  process.estimated += copies - stretch.copies;
  process.possible += std::max(stretch.possible, copies) - stretch.copies;
  if (in_doubt) process.variance += std::pow(stretch.candidates / 2, 2);
  if (is_unknown) return;
  Faults& unchecked = process.unchecked;
  unchecked = {unchecked.all + stretch.all, unchecked.candidates + stretch.candidates,
               unchecked.copies + std::min(copies, stretch.all)};
}

// Of the unchecked estimate, as many pages can be wrong as there were other faults.
void CopyEstimates::write_result(const Process& process, ProcessSample& sample) const {
  const Faults& unchecked = process.unchecked;
  const double least = process.has_flushes ? kLeastError : kLeastErrorWithoutFlushes;
  const double error = 2 * std::sqrt(process.variance) + least * std::abs(process.estimated) +
                       std::min(unchecked.candidates, unchecked.all - unchecked.copies);
  const int64_t added = std::llround(process.estimated) * page_size_;
  const int64_t error_bytes = std::llround(error) * page_size_;
  if (added > 0) sample.cow_copied = sample.cow_copied.value_or(0) + added;
  if (!sample.cow_copied || std::max(added, error_bytes) <= kSmallestMarked) return;
  sample.cow_estimated = true;
  sample.cow_error = error_bytes;
}

void CopyEstimates::add_to(TaskReading& task, bool counted) {
  const int64_t file_bytes_per_fault = std::max<int64_t>(64 << 10, page_size_);
  ProcessSample& sample = task.sample;
  const ProcessMemory& memory = sample.memory;
  const int64_t resident = memory.anon + memory.swap + memory.shmem;
  const Mappings mappings = sample.mappings.value_or(Mappings());
  const Counters now{.exec_id = task.exec_id,
                     .faults = sample.minor_faults,
                     .copies = sample.cow_copied.value_or(0) / page_size_,
                     .resident = resident / page_size_ + memory.file / file_bytes_per_fault,
                     .unmaps = mappings.calls[kMunmap],
                     .unmapped = mappings.bytes[kMunmap] / page_size_,
                     .heap = mappings.bytes[kBrk] / page_size_,
                     .flushes = task.tlb_flushes};
  const auto [process, is_new] = own_.find_or_make(sample.key);
  process.seen_in = tables_;
  process.has_flushes = process.has_flushes || now.flushes;
  Process* parent = sample.facts.forked ? parents_.find(sample.parent) : nullptr;
  if (parent != nullptr) parent->shares_until = tables_ + 1;
  if (parent != nullptr && sample.end_ns) parent->may_reuse_until = tables_ + 1;
  if (is_new) {
    const Counters at_fork{.exec_id = now.exec_id,
                           .resident = sample.inherited.value_or(0) / page_size_};
    process.last = sample.counted_from_start ? at_fork : now;
    if (parent != nullptr) process.measured = parent->of_children;
    process.sharing = {.t = to_seconds(sample.key.start_ns),
                       .parents_copies = parent != nullptr ? parent->copies() : 0};
    if (sample.counted_from_start) process.sharing.shared = at_fork.resident;
  }
  if (now.faults <= process.last.faults) {  // an event can be older than the last table
    if (now.faults == process.last.faults) process.last = now;
    return write_result(process, sample);
  }

  const Faults stretch = stretch_to(now, process);
  // A counter that has lagged grows by more than the faults. That is set against the next stretch.
  const double lag = static_cast<double>(now.resident - process.last.resident) - stretch.all;
  process.last = now;
  if (lag > 0 && lag <= 2 * kRssSlack) process.last.resident -= static_cast<int64_t>(lag);
  process.faults_since_table += static_cast<int64_t>(stretch.all);
  const bool shares = sample.facts.forked || process.shares_until >= tables_;
  process.candidate_share = shares ? stretch.candidates / stretch.all : 0;
  process.had_candidates = process.had_candidates || (shares && stretch.candidates > 0);
  if (shares && counted) {
    measure(stretch, process);
    if (parent != nullptr) parent->of_children = process.measured;
  } else if (shares) {
    estimate(stretch, !now.flushes && process.may_reuse_until >= tables_, process);
  }
  write_result(process, sample);
}

// Each copy ends the sharing of a page. So can a copy by the parent, for one of its `forks`. The
// estimate stays as it is if it lies between the two figures that this leaves.
void CopyEstimates::correct(const Sharing& now, double forks, Process& process) {
  const Sharing before = std::exchange(process.sharing, now);
  const double possible = std::exchange(process.possible, 0);
  if (!before.shared || !now.shared) return;
  const double most = *before.shared - *now.shared;
  const double least = most - std::max(now.parents_copies - before.parents_copies, 0.0) / forks;
  const double copies = now.copies - before.copies;
  const double change = std::clamp(std::clamp(copies, least, most) - copies, -possible, possible);
  process.estimated = std::max(process.estimated + change, 0.0);
  process.sharing.copies = process.copies();
  process.unchecked = {};
}

// Those that have waited longest come first.
void CopyEstimates::correct(std::span<TaskReading> table, const std::vector<int32_t>& watched,
                            double now, const ReadShared& read_shared) {
  constexpr double kShareOfAge = 0.1;  // between two readings
  constexpr double kLongestGap = 120;
  std::vector<std::pair<Process*, ProcessSample*>> due;
  std::map<ProcessKey, double> forks;  // by parent
  for (TaskReading& task : table) {
    ProcessSample& sample = task.sample;
    Process* process = task.tlb_flushes || !sample.facts.forked ? nullptr : own_.find(sample.key);
    if (process == nullptr) continue;
    ++forks[sample.parent];
    const double gap = std::min(kShareOfAge * (now - to_seconds(sample.key.start_ns)), kLongestGap);
    if (process->possible >= kFewestForCheck && now - process->sharing.t >= gap &&
        std::ranges::binary_search(watched, sample.key.pid))
      due.emplace_back(process, &sample);
  }
  std::ranges::sort(due, {}, [](const auto& fork) { return fork.first->sharing.t; });
  for (const auto& [process, sample] : due) {
    const Process* parent = parents_.find(sample->parent);
    const auto shared = parent != nullptr ? read_shared(*sample) : std::nullopt;
    if (!shared) continue;
    correct({now, *shared / page_size_, process->copies(), parent->copies()}, forks[sample->parent],
            *process);
    if (sample->cow_copied) sample->cow_copied = process->last.copies * page_size_;
    write_result(*process, *sample);
  }
}

FaultActivity CopyEstimates::end_table(const std::vector<int32_t>& watched) {
  FaultActivity activity;
  for (auto entry = processes_.begin(); entry != processes_.end();) {
    Process& process = entry->second;
    activity.most_faults =
        std::max(activity.most_faults, std::exchange(process.faults_since_table, 0));
    if (std::exchange(process.had_candidates, false) && !activity.may_have_copied)
      activity.may_have_copied = std::ranges::binary_search(watched, entry->first.pid);
    // An exit event can arrive after the process has left the table.
    entry = process.seen_in < tables_ - 2 ? processes_.erase(entry) : std::next(entry);
  }
  own_.reset();
  parents_.reset();
  ++tables_;
  return activity;
}

}  // namespace oomcast
