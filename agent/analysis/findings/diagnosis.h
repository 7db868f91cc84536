// Why a domain's memory grows, and which process grows most.
#pragma once

#include <cmath>
#include <optional>

#include "agent/analysis/findings/cause_hold.h"
#include "agent/analysis/forecast/forecast.h"
#include "agent/analysis/track/process_track.h"

namespace oomcast {

struct DiagnosisInput {
  const DomainState& domain;  // with its forecast
  DomainPoints points;
  const DomainProcesses& occupants;
  const Projection& projection;
  std::optional<double> growth_since;  // empty if there is no growth worth explaining
};

// What one sample's diagnosis of a job leaves for the next.
struct DiagnosisMemory {
  CauseHold cause;
  std::optional<double> growth_since;  // of the growth that the held cause explains
  bool loader = false;  // there have been DataLoader workers; there are none between epochs
};

Diagnosis diagnose(const DiagnosisInput& input, DiagnosisMemory& memory);

// A process that has shown itself to be a worker of PyTorch's DataLoader.
bool is_loader_worker(const Member& member);

// Totals over a domain's workers.
struct WorkerTotals {
  int32_t count = 0;
  int32_t ranks = 0;  // that have workers
  double held = 0;    // their own memory, copies and page tables, in all
  double copied = 0;
  double still_shared = 0;
  double typical_own = 0;
  bool counted_whole = true;  // else some of their copies may be older than the probes
  bool estimated = false;     // their copies are estimated, not counted
  bool one_startup = false;   // spawned one after another, as a single loader does

  // Of those that started by that time.
  explicit WorkerTotals(const DomainProcesses& occupants, double started_by = INFINITY);
};

}  // namespace oomcast
