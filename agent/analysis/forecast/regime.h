// Finds where a curve last changed its rate: the end of start-up, a leak that begins, a buffer that
// is full. Only what came after says anything about the future.
#pragma once

#include "agent/analysis/track/statistics.h"

namespace oomcast {

// The part of `curve` since that change. A rate is new only if it has held for three intervals in a
// row and the curve has not done the like before, so spikes, steps and recurring pauses are no
// change. Nor is one of less than `material` bytes.
Dots current_regime(Dots curve, double material);

// The longest time that the curve took to gain a small share of its rise, between its first such
// gain and its last. For steps that is the longest tread.
double longest_pause(Dots curve);

}  // namespace oomcast
