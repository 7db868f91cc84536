#include "agent/analysis/rescue/restart.h"

#include <fmt/core.h>

#include <algorithm>

namespace oomcast {

std::string lack_of_progress(const Rescues& rescues) {
  const auto newest = rescues.latest.rbegin();
  const auto end = rescues.latest.rend();
  const auto restart = std::find_if(newest, end, [](const Rescue& rescue) {
    return rescue.kind == Rescue::Kind::restart && rescue.is_done();
  });
  const auto before = std::ranges::find_if(restart, end, &Rescue::is_checkpoint);
  if (before == end) return "";
  const auto after = std::ranges::find_if(newest, restart, &Rescue::is_checkpoint);
  if (restart->step && restart->step < before->step) {
    return fmt::format("it began at step {} and not from {}, which was saved at step {}",
                       *restart->step, before->path, before->step.value_or(0));
  }
  if (after == restart) return "it saved nothing new";
  if (!after->step || after->step > before->step) return "";
  return fmt::format("it saved step {}, and the run before it step {}", *after->step,
                     before->step.value_or(0));
}

}  // namespace oomcast
