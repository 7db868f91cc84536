// A Blame as text for the terminal.
#pragma once

#include <string>
#include <vector>

#include "agent/model/blame.h"

namespace oomcast {

// A few rows for `run`'s summary. They may hold foreign text.
std::vector<std::string> blame_summary(const Blame& blame);

// All that `oomcast blame` prints.
std::string blame_text(const Blame& blame);

}  // namespace oomcast
