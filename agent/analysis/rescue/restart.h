// Decides whether a job that has stopped to be started again would gain by it.
#pragma once

#include "agent/model/rescue.h"

namespace oomcast {

// What shows that the run which has just stopped has got no further than the one before it. It is
// empty if it has, and also if the job does not say what it saves.
std::string lack_of_progress(const Rescues& rescues);

}  // namespace oomcast
