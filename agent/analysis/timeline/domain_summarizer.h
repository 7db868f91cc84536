// Thins one domain's series over a recording, for its charts.
#pragma once

#include <map>
#include <tuple>

#include "agent/analysis/judge/outcome.h"

namespace oomcast {

inline constexpr size_t kMostRows = 1024;
inline constexpr size_t kMostColumns = 192;
inline constexpr size_t kMostSlots = 300;
inline constexpr size_t kMostFullKills = 4;  // of the others, only the time is kept
inline constexpr size_t kMostKillTimes = 200;

// For a domain of which only a kill report is known.
DomainSummary summarize_kill(KillReport report);

class DomainSummarizer {
 public:
  explicit DomainSummarizer(double now, int64_t unix_ns) : began_(now) {
    summary_.began_unix_ns = unix_ns;
  }

  void add(double now, const DomainState& domain, const std::vector<ProcessState>& processes);
  void add_ended(const ProcessState& process);
  void add_kill(double when, const KillReport& report);

  [[nodiscard]] double last_seen() const { return began_ + last_.t; }
  // Sorts the worst outcome first. Among kills, the newest in a watched domain comes first; among
  // other outcomes, the fullest domain.
  [[nodiscard]] std::tuple<Outcome, double> rank() const;
  DomainSummary finish() &&;

 private:
  // Compares the numbers before the strings.
  struct CheapIdentityOrder {
    bool operator()(const Identity& a, const Identity& b) const {
      return std::tie(a.role, a.rank, a.slot, a.workload) <
             std::tie(b.role, b.rank, b.slot, b.workload);
    }
  };
  struct Assignment {
    SlotSummary* slot = nullptr;
    size_t sample = 0;  // the last that listed the process
  };

  void add_row(UsageRow row, bool alarm);
  void assign_slot(const ProcessState& process);
  void forget_small_slots();

  DomainSummary summary_;
  double began_;
  size_t samples_ = 0;
  size_t samples_per_column_ = 1;
  double interval_ = 0;
  UsageRow last_;
  DomainSample sample_;
  OutcomeJudge judge_;
  std::map<Identity, SlotSummary, CheapIdentityOrder> slots_;
  std::map<ProcessKey, Assignment> assignments_;
};

}  // namespace oomcast
