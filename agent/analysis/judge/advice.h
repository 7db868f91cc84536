// Decides which evidence and which remedies apply to a diagnosis.
#pragma once

#include "agent/analysis/findings/attribution.h"

namespace oomcast {

struct AdviceInput {
  const DiagnosisInput& diagnosed;
  DomainPoints window;
  const Attribution& attribution;
  bool had_loader = false;  // a job in the domain has had DataLoader workers
};

// Sets the evidence, the remedies and, where the figures allow, the limit and workers that fit.
void advise(const AdviceInput& input, Diagnosis& diagnosis);

// Adds the Python line that explains the cause. Where the garbage collector's state is known, it
// replaces the guess that the collector is disabled.
void advise_from_stacks(const Blame& blame, Diagnosis& diagnosis);

}  // namespace oomcast
