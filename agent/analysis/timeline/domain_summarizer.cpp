#include "agent/analysis/timeline/domain_summarizer.h"

#include <algorithm>

#include "agent/analysis/track/keep_largest.h"

namespace oomcast {
namespace {

constexpr size_t kListedInReport = 64;  // a kill report lists no more processes than this

void merge(UsageRow& into, const UsageRow& later) {
  UsageRow merged = later.used >= into.used ? later : into;
  merged.low = std::min(into.low, later.low);
  merged.rss = std::max(into.rss, later.rss);
  merged.thrashing = into.thrashing || later.thrashing;
  merged.after_gap = into.after_gap || later.after_gap;
  into = merged;
}

void merge(SlotCell& into, const SlotCell& later) {
  into = {std::max(into.max_rss, later.max_rss), std::max(into.cow, later.cow)};
}

void merge(double& into, double later) {
  into = later;
}

template <typename T>
void put(std::vector<T>& items, size_t index, const T& item) {
  if (index < items.size()) return merge(items[index], item);
  items.resize(index);
  items.push_back(item);
}

template <typename T>
void halve(std::vector<T>& items) {
  std::vector<T> halved;
  for (size_t i = 0; i < items.size(); ++i) put(halved, i / 2, items[i]);
  items = std::move(halved);
}

void update(SlotSummary& slot, const ProcessState& process) {
  const ProcessSample& sample = process.sample;
  if (slot.latest.pid != sample.key.pid || slot.latest.comm != sample.facts.comm)
    slot.latest = ref_of(process);
  slot.max_rss = std::max(slot.max_rss, sample.memory.max_rss);
  slot.cow = std::max(slot.cow, sample.cow_copied);
  slot.forked = sample.facts.forked;
  if (!sample.cow_copied) return;
  slot.cow_estimated = slot.cow_estimated || sample.cow_estimated;
  slot.cow_partial = slot.cow_partial || (!sample.cow_estimated && !sample.counted_from_start);
}

// Victims stay, whatever their size. Returns whether any slot was dropped.
bool drop_small_slots(std::vector<SlotSummary>& slots) {
  const bool too_many = slots.size() > kMostSlots;
  keep_largest(slots, kMostSlots, [](auto& slot) { return std::pair(slot.killed, slot.max_rss); });
  return too_many;
}

}  // namespace

DomainSummary summarize_kill(KillReport report) {
  const double length = report.history.empty() ? 0 : report.history.front().seconds_before;
  DomainSummary summary{.outcome = Outcome::killed, .kill_times = {length}, .kill_count = 1};
  summary.began_unix_ns = report.unix_ns - static_cast<int64_t>(length * 1e9);
  for (const Moment& moment : report.history) {
    const double high = std::max(moment.used, moment.peak);
    summary.rows.push_back({.t = length - moment.seconds_before,
                            .used = high,
                            .low = moment.used,
                            .capacity = moment.capacity,
                            .forecast = moment.forecast});
    summary.peak = std::max(summary.peak, high);
    summary.fullest = std::max(summary.fullest, high / std::max(moment.capacity, 1.0));
  }
  if (report.domain)
    summary.basis = {summary.rows.empty() ? 0 : summary.rows.back().t, *report.domain};

  std::map<std::pair<Identity, int32_t>, SlotSummary> slots;
  for (const auto* list : {&report.processes, &report.victims}) {
    for (const ProcessState& process : *list) {
      SlotSummary& slot = slots[{process.identity, process.sample.key.pid}];
      update(slot, process);
      slot.processes = 1;
      slot.killed = list == &report.victims;
      if (!slot.killed)
        summary.peak_rss =
            summary.peak_rss.value_or(0) + static_cast<double>(process.sample.memory.rss());
    }
  }
  for (auto& [who, slot] : slots) summary.slots.push_back(std::move(slot));
  summary.slots_left_out =
      drop_small_slots(summary.slots) || report.processes.size() >= kListedInReport;
  summary.kills.push_back({length, std::move(report)});
  return summary;
}

void DomainSummarizer::add(double now, const DomainState& domain,
                           const std::vector<ProcessState>& processes) {
  sample_ = domain.sample;
  const auto used = static_cast<double>(sample_.used());
  UsageRow row{.t = now - began_,
               .used = std::max(used, domain.high),
               .low = used,
               .capacity = static_cast<double>(sample_.capacity()),
               .forecast = domain.forecast.kill,
               .thrashing = domain.thrashing};
  if (samples_ == kMostColumns * samples_per_column_) {
    halve(summary_.columns);
    for (auto& [who, slot] : slots_) halve(slot.cells);
    samples_per_column_ *= 2;
  }
  put(summary_.columns, samples_ / samples_per_column_, row.t);

  double rss = 0;
  for (const ProcessState& process : processes) {
    if (!contains(sample_, process.sample)) continue;
    assign_slot(process);
    rss += static_cast<double>(process.sample.memory.rss());
  }
  if (sample_.is().memory) {
    row.rss = rss;
    row.page_cache = static_cast<double>(sample_.page_cache);
  }
  std::erase_if(assignments_,
                [&](const auto& assignment) { return assignment.second.sample + 1 < samples_; });
  forget_small_slots();
  add_row(row, domain.forecast.alarm);
  judge_.add(row.t, interval_, domain);
}

void DomainSummarizer::add_row(UsageRow row, bool alarm) {
  constexpr double kGapIntervals = 10;
  constexpr double kShortestGap = 30;
  const double passed = samples_ == 0 ? 0 : row.t - last_.t;
  row.after_gap = interval_ > 0 && passed > std::max(kGapIntervals * interval_, kShortestGap);
  // A kill causes an early sample, so one short gap shrinks the interval only a little.
  interval_ = std::max(row.after_gap && !last_.after_gap ? 0 : passed, 0.9 * interval_);
  if (!row.after_gap && alarm && !row.thrashing) summary_.warned_seconds += passed;
  if (!row.after_gap && row.thrashing) summary_.thrashing_seconds += passed;
  summary_.peak = std::max(summary_.peak, row.used);
  summary_.fullest = std::max(summary_.fullest, row.used / std::max(row.capacity, 1.0));
  summary_.peak_rss = std::max(summary_.peak_rss, row.rss);
  if (samples_ == kMostRows * summary_.samples_per_row) {
    halve(summary_.rows);
    summary_.samples_per_row *= 2;
  }
  put(summary_.rows, samples_++ / summary_.samples_per_row, row);
  last_ = row;
}

void DomainSummarizer::assign_slot(const ProcessState& process) {
  Assignment& assignment = assignments_[process.sample.key];
  if (assignment.slot == nullptr || assignment.slot->latest.identity != process.identity) {
    // A new process's role can change once more is known of it.
    if (assignment.slot != nullptr) --assignment.slot->processes;
    assignment.slot = &slots_[process.identity];
    ++assignment.slot->processes;
  }
  assignment.sample = samples_;
  update(*assignment.slot, process);
  if (!summary_.columns.empty()) {
    put(assignment.slot->cells, summary_.columns.size() - 1,
        {static_cast<float>(process.sample.memory.max_rss),
         static_cast<float>(process.sample.cow_copied.value_or(-1))});
  }
}

void DomainSummarizer::forget_small_slots() {
  if (slots_.size() <= assignments_.size() + 2 * kMostSlots) return;
  std::set<const SlotSummary*> in_use;
  for (const auto& [key, assignment] : assignments_) in_use.insert(assignment.slot);
  keep_largest(slots_, in_use.size() + kMostSlots, [&](auto& entry) {
    return std::tuple(in_use.contains(&entry.second), entry.second.killed, entry.second.max_rss);
  });
  summary_.slots_left_out = true;
}

void DomainSummarizer::add_ended(const ProcessState& process) {
  if (assignments_.contains(process.sample.key) || contains(sample_, process.sample))
    assign_slot(process);
}

void DomainSummarizer::add_kill(double when, const KillReport& report) {
  const double t = std::max(when - began_, 0.0);
  for (const ProcessState& victim : report.victims) {
    const auto assigned = assignments_.find(victim.sample.key);
    SlotSummary& slot =
        assigned != assignments_.end() ? *assigned->second.slot : slots_[victim.identity];
    if (slot.processes == 0 || assigned != assignments_.end()) update(slot, victim);
    slot.processes = std::max<int64_t>(slot.processes, 1);
    slot.killed = true;
  }
  if (!summary_.kills.empty() && summary_.kills.back().report.id == report.id) {
    summary_.kills.back().report = report;  // a group kill, with more victims
    return;
  }
  if (summary_.kills.size() == kMostFullKills) summary_.kills.pop_back();
  summary_.kills.push_back({t, report});
  if (summary_.kill_count++ < kMostKillTimes) summary_.kill_times.push_back(t);
  forget_small_slots();
}

std::tuple<Outcome, double> DomainSummarizer::rank() const {
  if (summary_.kills.empty()) return {judge_.outcome().first, -summary_.fullest};
  constexpr double kAfterAnyTime = 1e10;
  const TimedKill& last = summary_.kills.back();
  return {Outcome::killed, (last.report.domain ? 0 : kAfterAnyTime) - (began_ + last.t)};
}

DomainSummary DomainSummarizer::finish() && {
  if (summary_.kills.empty()) {
    std::tie(summary_.outcome, summary_.basis) = judge_.outcome();
  } else {
    const auto& [t, report] = summary_.kills.front();
    summary_.outcome = Outcome::killed;
    if (report.domain) summary_.basis = {t, *report.domain};
  }
  if (!summary_.rows.empty() && summary_.rows.back().t < last_.t) summary_.rows.push_back(last_);
  std::map<Identity, SlotSummary*> in_order;
  for (auto& [who, slot] : slots_) in_order[who] = &slot;
  for (const auto& [who, slot] : in_order) {
    if (slot->processes > 0) summary_.slots.push_back(std::move(*slot));
  }
  if (drop_small_slots(summary_.slots)) summary_.slots_left_out = true;
  return std::move(summary_);
}

}  // namespace oomcast
