#include "agent/analysis/rescue/history.h"

#include <algorithm>

namespace oomcast {
namespace {

using Stage = Rescue::State;

bool continues_save(const Rescue& entry, const Rescue& report) {
  if (entry.state == Stage::unanswered) return true;
  if (report.state == Stage::unanswered) return entry.state == Stage::begun;  // which answers it
  return entry.state == Stage::told || (entry.is_trainers_own() && report.is_trainers_own()) ||
         (entry.step == report.step && entry.path == report.path &&
          (entry.state != Stage::failed || report.state == Stage::failed));
}

// The entry as it is with the report. Ranks report at their own pace, so no entry goes back.
Rescue joined(const Rescue& entry, Rescue report) {
  if (report.kind == Rescue::Kind::restart && report.state == Stage::done)
    report.cost = report.seconds - entry.seconds;
  if (report.is_trainers_own() || report.state > entry.state) {
    if (report.kind != Rescue::Kind::save) report.seconds = entry.seconds;
    report.cost = std::max(report.cost, entry.cost);
    return report;
  }
  Rescue same = entry;
  if (report.state != entry.state) return same;
  same.cost = std::max(entry.cost, report.cost);
  if (!report.detail.empty()) same.detail = report.detail;
  return same;
}

}  // namespace

bool frees_memory(const Rescue& report) {
  if (report.kind == Rescue::Kind::workers)
    return report.state == Stage::begun || report.state == Stage::done;
  return report.kind == Rescue::Kind::restart && report.state != Stage::failed;
}

// Null if the report begins a new rescue.
Rescue* RescueHistory::entry_for(const Rescue& report) {
  auto& all = rescues_.latest;
  const auto last = std::ranges::find(all.rbegin(), all.rend(), report.kind, &Rescue::kind);
  if (last == all.rend()) return nullptr;
  if (report.kind == Rescue::Kind::save) {
    const bool is_of_earlier_run = std::any_of(all.rbegin(), last, [](const Rescue& later) {
      return later.kind == Rescue::Kind::restart && later.is_done();
    });
    return !is_of_earlier_run && continues_save(*last, report) ? &*last : nullptr;
  }
  if (report.state == Stage::failed && last->is_done()) return nullptr;
  const Stage first = report.kind == Rescue::Kind::workers ? Stage::unanswered : Stage::told;
  return report.state != first || last->state == first ? &*last : nullptr;
}

void RescueHistory::count(const Rescue& rescue, int sign) {
  if (rescue.is_trainers_own()) return;
  Rescues::Total& total = rescues_.totals.at(static_cast<size_t>(rescue.kind));
  total.count += rescue.is_done() ? sign : 0;
  total.cost += sign * rescue.cost.value_or(0);
}

std::vector<RescueNews> RescueHistory::add(const std::vector<Rescue>& reports) {
  constexpr size_t kMostKept = 1000;
  std::vector<RescueNews> news;
  for (const Rescue& report : reports) {
    has_asked_ |= report.kind != Rescue::Kind::restart && report.state <= Stage::told;
    Rescue* entry = entry_for(report);
    const Rescue before = entry != nullptr ? *entry : Rescue{.kind = report.kind};
    // A job can also report saves that nobody has asked for.
    const bool is_routine =
        report.is_trainers_own() || (entry == nullptr && report.is_checkpoint());
    if (entry == nullptr) {
      if (rescues_.latest.size() == kMostKept) rescues_.latest.erase(rescues_.latest.begin());
      entry = &rescues_.latest.emplace_back(report);
    } else if (report.kind != Rescue::Kind::restart || before.state != Stage::done) {
      *entry = joined(before, report);
    }
    count(before, -1);
    count(*entry, 1);
    const bool has_failed = entry->state == Stage::failed && before.state != Stage::failed;
    if (has_failed || (entry->is_done() && !before.is_done() && !is_routine))
      news.push_back({*entry, rescues_.of(entry->kind).count});
  }
  return news;
}

}  // namespace oomcast
