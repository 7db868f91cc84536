// The words for what was done to keep a job alive. All may hold text from watched processes.
#pragma once

#include <string>
#include <vector>

#include "agent/model/rescue.h"

namespace oomcast {

std::string news_text(const RescueNews& news);

// The newest whole checkpoint, and then the last try if that was a later one.
std::vector<std::string> save_lines(const Rescues& rescues, bool killed);

// How often the workers were replaced and the job was restarted, at what cost, and why that ended.
std::vector<std::string> rescue_lines(const Rescues& rescues);

}  // namespace oomcast
