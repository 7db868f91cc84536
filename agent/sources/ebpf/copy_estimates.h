// Estimates the pages that processes copied while the COW hooks were detached.
//
// The kernel's own counters show which faults can have been copies: a copy adds nothing to RSS,
// fills no new mapping, and flushes the TLB once, which x86 counts for each address space. The
// spells with the hooks attached show how many of these candidates were not copies.
//
// Without a count of flushes that is rough, so it is corrected by how much a fork still shares.
//
// The stated error is twice the standard error of the checks so far, plus what no spell has checked
// yet, plus 1% of the estimate, or 25% without a count of flushes.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "agent/base/map_cursor.h"
#include "agent/sources/ebpf/fault_budget.h"
#include "agent/sources/source.h"

namespace oomcast {

class CopyEstimates {
 public:
  explicit CopyEstimates(int64_t page_size) : page_size_(page_size) {}
  CopyEstimates(const CopyEstimates&) = delete;
  CopyEstimates& operator=(const CopyEstimates&) = delete;
  ~CopyEstimates() = default;

  // Adds the estimate and its error to the counted copies of `task`. `counted` says whether the
  // hooks have been attached ever since the last table.
  void add_to(TaskReading& task, bool counted);

  // Call this and then end_table() after the last row of a table. `watched` is sorted.
  // `read_shared` gives the anonymous bytes that a fork still shares, if there is time for that.
  using ReadShared = std::function<std::optional<int64_t>(const ProcessSample&)>;
  void correct(std::span<TaskReading> table, const std::vector<int32_t>& watched, double now,
               const ReadShared& read_shared);

  FaultActivity end_table(const std::vector<int32_t>& watched);

 private:
  // Of one stretch of time, or a sum in which older stretches fade. All are pages.
  struct Faults {
    double all = 0;
    double candidates = 0;
    double copies = 0;
    double possible = 0;  // of one stretch: its faults that added no memory
  };

  struct Counters {
    uint64_t exec_id = 0;
    int64_t faults = 0;
    int64_t copies = 0;
    int64_t resident = 0;
    int64_t unmaps = 0;
    int64_t unmapped = 0;
    int64_t heap = 0;  // all that brk has added
    std::optional<int64_t> flushes;
  };

  // A fork when it was born, or when what it shares was last read. Sizes are pages.
  struct Sharing {
    double t = 0;
    std::optional<double> shared;
    double copies = 0;  // counted and estimated
    double parents_copies = 0;
  };

  struct Process {
    Sharing sharing;
    double possible = 0;  // the most copies that can have gone uncounted since `sharing`
    Counters last;
    Faults measured;             // with the hooks attached
    Faults of_children;          // the same of the fork that was measured last, for new ones
    double candidate_share = 0;  // of its faults in the last stretch
    double estimated = 0;        // beyond those that were counted
    double variance = 0;
    Faults unchecked;  // estimated since the last measurement
    int64_t faults_since_table = 0;
    bool had_candidates = false;
    bool has_flushes = false;
    int64_t seen_in = 0;           // these three are numbers of tables
    int64_t shares_until = -1;     // it has a fork
    int64_t may_reuse_until = -1;  // a fork of it has just ended

    [[nodiscard]] double copies() const { return static_cast<double>(last.copies) + estimated; }
  };

  static double predict(const Faults& measured, const Faults& stretch);
  static Faults stretch_to(const Counters& now, const Process& process);
  static void measure(const Faults& stretch, Process& process);
  static void estimate(const Faults& stretch, bool in_doubt, Process& process);
  static void correct(const Sharing& now, double forks, Process& process);
  void write_result(const Process& process, ProcessSample& sample) const;

  int64_t page_size_;
  std::map<ProcessKey, Process> processes_;
  MapCursor<std::map<ProcessKey, Process>> own_{processes_}, parents_{processes_};
  int64_t tables_ = 0;
};

}  // namespace oomcast
