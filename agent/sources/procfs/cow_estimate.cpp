#include "agent/sources/procfs/cow_estimate.h"

#include <algorithm>
#include <utility>

namespace oomcast {
namespace {

constexpr double kShortestGap = 1.5;
constexpr double kLongestGap = 120;

// Faults that did not add to its memory: copies, and memory that was freed and taken again.
double idle_faults(const CowEstimate::Usage& from, const CowEstimate::Usage& to) {
  const int64_t grown = std::max<int64_t>(to.anon - from.anon, 0);
  return static_cast<double>(std::max<int64_t>(to.faulted - from.faulted - grown, 0));
}

}  // namespace

CowEstimate::CowEstimate(double born, int64_t inherited)
    : inherited_(inherited),
      whole_(true),
      last_measured_({born, inherited, 0}),
      last_seen_{born, inherited, 0},
      first_t_(born) {}

std::optional<CowEstimate::Habit> CowEstimate::measure(const Usage& now, int64_t still_shared) {
  const int64_t inherited = std::max(inherited_.value_or(0), still_shared);
  inherited_ = inherited;
  const auto last = std::exchange(last_measured_, now);
  if (!last) first_t_ = now.t;
  due_ = now.t + std::clamp((now.t - first_t_) / 2, kShortestGap, kLongestGap);
  last_seen_ = now;
  guessed_ = 0;
  if (!last || now.t <= last->t) return std::nullopt;

  // Pages also stop being shared when either side frees them, but that takes no fault.
  const auto unshared = static_cast<double>(std::min(inherited, now.anon) - still_shared);
  const auto faulted = static_cast<double>(std::max<int64_t>(now.faulted - last->faulted, 0));
  const double added = std::clamp(unshared - measured_, 0.0, faulted);
  measured_ += added;
  const double idle = idle_faults(*last, now);
  return Habit{idle > 0 ? std::min(added / idle, 1.0) : 0,
               std::max(idle - added, 0.0) / (now.t - last->t)};
}

std::optional<int64_t> CowEstimate::copied(const Usage& now, const std::optional<Habit>& habit) {
  if (!last_measured_ || !habit) return std::nullopt;
  // Copying fades and churn does not, so subtracting is the better guess, unless churn is most of
  // it.
  const double idle = idle_faults(last_seen_, now);
  guessed_ +=
      habit->share > 0.5 ? idle - habit->churn * (now.t - last_seen_.t) : habit->share * idle;
  last_seen_ = now;
  told_ =
      std::max(told_, std::min(static_cast<int64_t>(measured_ + guessed_), inherited_.value_or(0)));
  return whole_ || told_ > 0 ? std::optional(told_) : std::nullopt;
}

}  // namespace oomcast
