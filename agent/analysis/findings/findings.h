// What is known about a domain's growth. These are facts; judge/advice.h draws the advice from
// them.
#pragma once

#include <cmath>

#include "agent/analysis/track/domain_point.h"
#include "agent/analysis/track/process_track.h"

namespace oomcast {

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

  WorkerTotals() = default;
  // Of those that started by that time.
  explicit WorkerTotals(const DomainProcesses& occupants, double started_by = INFINITY);
};

// What the censuses of the growing processes show.
struct HeapFindings {
  std::vector<Holder> holders;           // likeliest first
  std::optional<UnownedMemory> unowned;  // a complete census found no holder
  bool gc_enabled = true;
  std::string problem;  // why the heap cannot be read
};

struct Findings {
  Cause cause = Cause::none;
  bool grew = false;    // else the cause describes what is held
  bool steady = false;  // it is growing now, and has done so throughout a fair stretch of time
  std::optional<ProcessRef> culprit;
  double window_seconds = 0;  // over which the changes below were measured
  Parts growth;
  double growth_of_cause = 0;
  std::vector<ProcessGrowth> top_growers;
  CountChange children;
  bool new_children_load = false;      // most of the new ones are DataLoader workers
  std::optional<CountChange> threads;  // these two are the culprit's, if they pile up
  std::optional<CountChange> open_files;

  DomainPoint now;
  Software uses;
  WorkerTotals workers;  // of copy-on-write, the oldest generation
  // The limit is slowing the job down, so the fit shows an end that is not there. The next two are
  // then from before it got that far.
  bool held_back = false;
  bool copying = false;
  std::optional<double> copies_to_come;
  bool shmem_is_tensors = true;
  Buffers buffers;
  double page_tables = 0;
  std::optional<CgroupLimit> culprit_limit;  // of a neighbour
  bool shares_culprit_limit = false;
  HeapFindings heap;
  std::optional<Blame> blame;

  // What all parts gained together.
  [[nodiscard]] double net_growth() const {
    double bytes = 0;
    for (const auto& [name, part] : kPartNames) bytes += growth.*part;
    return bytes;
  }
  // The same for the parts that grew.
  [[nodiscard]] double gross_growth() const {
    double bytes = 0;
    for (const auto& [name, part] : kPartNames) bytes += std::max(growth.*part, 0.0);
    return bytes;
  }
};

}  // namespace oomcast
