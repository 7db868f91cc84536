#include "agent/analysis/rescue/saves.h"

#include <algorithm>
#include <utility>

#include "agent/analysis/rescue/urgency.h"

namespace oomcast {
namespace {

// The last save is left this many times as long as the one before it took.
constexpr double kSlowerSave = 2;
// Repeats of it take this share of the job's time at most.
constexpr double kMostSavingShare = 0.05;

}  // namespace

void SaveJudge::note(const Rescue& report) {
  if (report.kind == Rescue::Kind::restart) {
    is_last_ = is_forced_ = false;
    waiting_since_.reset();
  }
  if (!report.is_checkpoint() || report.is_trainers_own()) return;
  saved_at_ = report.seconds;
  if (const auto since = std::exchange(waiting_since_, std::nullopt))
    duration_ = std::max(saved_at_ - *since, report.cost.value_or(0));
}

bool SaveJudge::judge(double now, const DomainState& limit, bool at_once) {
  const double lead = kSlowerSave * duration_.value_or(0) + 3 * interval_ +
                      kRescueLeadShare * limit.diagnosis.window_seconds;
  const bool alarm = limit.forecast.alarm;
  is_forced_ = is_forced_ || at_once;
  is_last_ =
      is_forced_ || is_cramped(limit) || (alarm && (is_last_ || earliest_kill(limit) <= lead));
  // A job that never says when it has saved could be killed in the middle of a save this late.
  const bool is_timed = duration_ && !waiting_since_ && now - saved_at_ >= *duration_;
  const Asked due = !alarm                            ? Asked::nothing
                    : is_last_ && is_timed            ? Asked::last
                    : earliest_kill(limit) <= before_ ? Asked::near_kill
                                                      : Asked::at_alarm;
  // A job can outlive its last save by far.
  const bool is_stale =
      due == Asked::last &&
      now - saved_at_ > std::max(2 * lead, duration_.value_or(0) / kMostSavingShare);
  const bool asks = at_once || due > asked_ || is_stale;
  asked_ = alarm ? std::max(asked_, due) : Asked::nothing;
  if (!asks) return false;
  ++requests_;
  waiting_since_ = waiting_since_.value_or(now);
  return true;
}

}  // namespace oomcast
