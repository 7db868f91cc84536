#include "agent/sources/procfs/cow_estimate.h"

#include <algorithm>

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

void CowEstimate::measure(const Usage& now, int64_t still_shared) {
  const int64_t inherited = std::max(inherited_.value_or(0), still_shared);
  inherited_ = inherited;
  // Pages also stop being shared when either side frees them, but that takes no fault.
  const int64_t faulted = now.faulted - (last_ ? last_->faulted : 0);
  const auto unshared = static_cast<double>(std::min(inherited, now.anon) - still_shared);
  const double added =
      std::clamp(unshared - measured_, 0.0, std::max(static_cast<double>(faulted), 0.0));
  if (!last_) {
    first_t_ = now.t;
  } else if (now.t > last_->t) {
    const double idle = idle_faults(*last_, now);
    share_ = idle > 0 ? std::min(added / idle, 1.0) : 0;
    churn_ = std::max(idle - added, 0.0) / (now.t - last_->t);
  }
  measured_ += added;
  last_ = now;
  due_ = now.t + std::clamp((now.t - first_t_) / 2, kShortestGap, kLongestGap);
}

std::optional<int64_t> CowEstimate::copied(const Usage& now) {
  if (!last_) return std::nullopt;
  // Copying fades and churn does not, so subtracting is the better guess, unless churn is most of
  // it.
  const double idle = idle_faults(*last_, now);
  const double since =
      share_ > 0.5 ? std::max(idle - churn_ * (now.t - last_->t), 0.0) : share_ * idle;
  told_ =
      std::max(told_, std::min(static_cast<int64_t>(measured_ + since), inherited_.value_or(0)));
  return whole_ || told_ > 0 ? std::optional(told_) : std::nullopt;
}

}  // namespace oomcast
