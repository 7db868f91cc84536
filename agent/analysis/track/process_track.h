// One process over time.
#pragma once

#include <optional>
#include <vector>

#include "agent/analysis/track/history.h"
#include "agent/analysis/track/skipped_sample.h"
#include "agent/model/saved_history.h"

namespace oomcast {

// What a process adds to its domain. RSS cannot say: it counts inherited pages in every child, and
// does not move when one of them is copied.
struct ProcessPoint {
  double t = 0;
  uint8_t level = 0;
  float rss = 0;
  float own = 0;  // anonymous memory beyond what it still has of what it inherited
  float cow = 0;  // copies that still cost memory
  float shmem = 0;
  float page_tables = 0;
  float threads = 0;  // these two are counts, and 0 where unknown
  float open_files = 0;
  float filled = 0;  // all that it has been seen to write to fixed buffers

  void absorb(const ProcessPoint& /*earlier*/) {}
};

// How a count of a process has changed.
struct CountChange {
  int32_t before = 0;
  int32_t now = 0;
  bool steady = false;  // it rose in both halves of the time, and so not only at start-up

  [[nodiscard]] int32_t rise() const { return now - before; }
};

// How far a process rose above its present size since the sample before, as a new MaxRSS shows.
struct HiddenPeak {
  double bytes = 0;
  double rise = 0;  // above its size at the sample before; 0 if there was none
  // The part of the rise that its page faults do not account for. Huge pages leave such a part, and
  // so does a mapped file, which is reclaimable and comes in 16 or more pages a fault.
  double unexplained = 0;
};

class ProcessTrack {
 public:
  ProcessTrack() = default;
  ProcessTrack(const SavedProcessHistory& saved, int32_t pid);
  [[nodiscard]] SavedProcessHistory saved() const;

  // `copies_freed`: it shares no pages with a child, or one has just ended. Either way the
  // originals of the pages that it copied are gone, so those copies no longer add anything.
  // `before` is the time of the last snapshot.
  void add(double t, double before, const ProcessSample& sample, bool copies_freed);

  [[nodiscard]] const ProcessPoint& now() const { return history_.points().back(); }

  // The change since time `t`. A process born after `t` counts from nothing.
  [[nodiscard]] ProcessPoint growth_since(double t, const ProcessSample& sample) const;

  // The change of a count since time `t`, or since it was first known.
  [[nodiscard]] CountChange change_of(float ProcessPoint::*count, double t) const;

  // How much more it could copy, at most.
  [[nodiscard]] double still_shared() const;

  // Whether it is new, and still loading its libraries.
  [[nodiscard]] bool is_importing() const { return import_.has_value(); }

  // How fast its fixed buffers fill, in bytes a second.
  [[nodiscard]] double fill_rate(const ProcessSample& sample) const;

  [[nodiscard]] HiddenPeak hidden_peak() const { return hidden_peak_; }

  // For a process that has ended, the rise above its size at the last sample.
  [[nodiscard]] HiddenPeak last_peak(const ProcessSample& ended) const;

  // Whether it took major faults since the sample before.
  [[nodiscard]] bool is_reading_files() const { return reading_files_; }

  [[nodiscard]] std::optional<Trend> rss_trend() const { return rss_trend_; }

 private:
  // A figure of the process at one time.
  struct Mark {
    double t = 0;
    int64_t bytes = 0;
  };

  [[nodiscard]] HiddenPeak peak_above(const ProcessMemory& size, const ProcessSample& sample) const;
  void follow_inherited(const ProcessSample& sample);
  void follow_imports(double t, const ProcessSample& sample);
  void follow_buffers(double t, const std::optional<Buffers>& buffers);
  void fit_rss_trend(int32_t pid);

  History<ProcessPoint, 8> history_;
  double unseen_seconds_ = 0;  // before its first sample, if that came late
  int64_t inherited_ = 0;
  std::optional<int64_t> least_anon_;
  int64_t counted_ = 0;
  int64_t copied_ = 0;
  int64_t max_rss_ = 0;
  ProcessMemory memory_;
  bool has_sample_ = false;  // since it was restored; `memory_` is not saved
  HiddenPeak hidden_peak_;
  int64_t major_faults_ = 0;
  int64_t minor_faults_ = 0;
  bool reading_files_ = false;
  std::optional<Mark> import_;  // its file pages when they last rose
  std::optional<Mark> first_fill_;
  Mark last_fill_;
  int64_t buffer_size_ = 0;
  int64_t filled_ = 0;
  double fill_rate_ = 0;  // since `first_fill_`
  std::optional<Trend> rss_trend_;
  double refit_at_ = 0;
};

// The group that a process's growth is put down to. duties.h has the rules.
enum class Duty : uint8_t { main, worker, helper };

// A live process as the analysis of a domain sees it.
struct Member {
  const ProcessState* state = nullptr;
  const ProcessTrack* track = nullptr;
  bool is_main = false;  // a trainer, a launcher, or the top of a matched tree
  Duty duty = Duty::main;
};

struct EndedMember {
  const ProcessSample* sample = nullptr;
  const Identity* identity = nullptr;
  HiddenPeak last_peak;
};

// Who is in a domain at one sample.
struct DomainProcesses {
  std::vector<Member> members;
  std::vector<Member> neighbours;          // the largest unwatched processes
  std::optional<double> seconds_left;      // until the time limit of the last of their jobs
  std::vector<EndedMember> ended;          // since the sample before
  double huge_page_bytes = 0;              // that the whole host has taken since then
  double node_bytes = 0;                   // the node's memory; 0 if unknown
  bool are_one_job = false;                // the domain is one job's own memory
  std::span<const SkippedSample> skipped;  // since the snapshot before

  [[nodiscard]] DomainProcesses without_processes(bool one_job) const {
    return {.huge_page_bytes = huge_page_bytes,
            .node_bytes = node_bytes,
            .are_one_job = one_job,
            .skipped = skipped};
  }
};

}  // namespace oomcast
