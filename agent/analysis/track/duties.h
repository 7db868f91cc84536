// Sorts processes into main ones, workers and helpers, which the causes of growth are named after.
#pragma once

#include <span>

#include "agent/analysis/track/process_track.h"

namespace oomcast {

// In a PyTorch job the duty follows from the role. In a job of another kind, a program that a shell
// or a like wrapper has started is the main process, children of multiprocessing and pools of forks
// are workers, and all else is a helper. `members` come oldest first, with `is_main` set.
void assign_duties(std::span<Member> members);

}  // namespace oomcast
