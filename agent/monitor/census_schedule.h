// Decides which process gets a census of its Python heap, and when. One census runs at a time, on
// a thread of its own, within a budget of processor time.
#pragma once

#include <algorithm>
#include <future>
#include <map>

#include "agent/model/state.h"
#include "agent/monitor/monitor.h"
#include "agent/sources/python/heap/census_taker.h"

namespace oomcast {

// The share of a core for censuses while a person waits for their result.
inline constexpr double kShareWhileAwaited = 0.1;

struct CensusOptions {
  MemoryOpener open_memory = open_process_memory;
  double processor_share = 0.008;  // of one core, on average
  double shortest_gap = 0.5;       // between two censuses of a process, in seconds
  // For a look of a few seconds: it starts with a full budget, and does not wait for start-up to
  // end.
  bool at_once = false;
  std::function<bool(const ProcessState&)> wanted = [](const ProcessState&) { return true; };
};

// How much a process needs a census.
struct CensusNeed {
  // Above `grows`, it stands for the culprit of a foreseen kill whose holder is not known. With
  // `foreseen`, its job has had a turn.
  enum class Level : uint8_t { grows, foreseen, wanted } level = Level::grows;
  double seconds = 0;         // to that kill
  double rate = 0;            // of its growth, in bytes a second
  bool is_explained = false;  // its holder is known
  bool repeats = false;       // its job is killed again and again

  [[nodiscard]] double weight() const {
    return level == Level::grows ? rate : 1 / std::max(seconds, 1.0);
  }
};

class CensusSchedule {
 public:
  explicit CensusSchedule(CensusOptions options);

  // This must outlive the monitor's last step.
  void attach_to(Monitor& monitor);

  // Waits for a census that is under way, so that the next snapshot has it.
  void wait() const;

 private:
  struct Followed {
    std::shared_ptr<CensusTaker> taker;
    Identity identity;
    CensusNeed need;
    int64_t first_ns = 0;
    int64_t last_ns = 0;
    int64_t bytes_then = 0;
    double cost = 0;  // of its last ordinary census, in seconds
  };

  struct Taken {
    ProcessKey key;
    std::optional<Census> census;
    double cost = 0;
    bool searched = false;
  };

  void add_to(Snapshot& snapshot);
  void consider(const NodeState& state);
  void follow(const ProcessState& process, const CensusNeed& need);
  [[nodiscard]] CensusNeed need_of(const ProcessState& process, double rate,
                                   const NodeState& state) const;
  [[nodiscard]] int64_t allowed_bytes(const NodeState& state) const;
  void start(const ProcessSample& process, int64_t allowed);

  CensusOptions options_;
  std::string own_cgroup_;
  std::map<ProcessKey, Followed> followed_;
  std::map<ProcessKey, int64_t> unreadable_;  // with the time at which to try again
  std::map<ProcessKey, int> tries_;           // censuses taken while its holder was wanted
  double budget_;                             // seconds of processor time
  double search_debt_ = 0;                    // likewise
  int64_t now_ns_ = 0;
  std::future<Taken> running_;
};

}  // namespace oomcast
