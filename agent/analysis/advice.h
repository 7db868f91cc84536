// Puts a diagnosis into words: the figures that were seen, and what to change.
#pragma once

#include "agent/analysis/diagnosis.h"

namespace oomcast {

// Sets the evidence, the remedy and, where they follow from the figures, what would fit.
void advise(const Case& facts, DomainPoints window, Diagnosis& diagnosis);

}  // namespace oomcast
