// The status and the kill reports as one user may see them: with that user's processes, and the
// totals of the limits that they are under, but nothing that names anyone else's.
#pragma once

#include <string>
#include <string_view>

#include "agent/model/state.h"

namespace oomcast {

std::string status_for_user(const NodeState& state, uint32_t uid);

// `report` is JSON, as it is stored. The result is empty unless the victim was the user's.
std::string kill_report_for_user(std::string_view report, uint32_t uid);

}  // namespace oomcast
