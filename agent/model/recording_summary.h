// What happened in each domain of a recording, in a size that does not grow with its length.
#pragma once

#include <vector>

#include "agent/model/curve.h"
#include "agent/model/job_record.h"
#include "agent/model/kill_report.h"

namespace oomcast {

inline constexpr double kShmFull = 0.98;  // the share of a /dev/shm at which it counts as full

// Of consecutive samples, the one with the highest use. Times are seconds since the domain's first.
struct UsageRow {
  double t = 0;
  double used = 0;
  double low = 0;  // the lowest use among them
  double capacity = 0;
  std::optional<double> rss;  // summed over the watched processes; the highest among them
  std::optional<double> page_cache;
  std::optional<Countdown> forecast;
  bool thrashing = false;
  bool after_gap = false;
};

// A slot's highest figures over consecutive samples, in bytes. Negative where there are none.
struct SlotCell {
  float max_rss = -1;
  float cow = -1;
};

// The processes that had one identity in turn, such as worker 3 of each epoch.
struct SlotSummary {
  ProcessRef latest;
  int64_t processes = 0;
  int64_t max_rss = 0;
  std::optional<int64_t> cow;
  bool cow_estimated = false;
  bool cow_partial = false;  // counting began after the process did
  bool forked = false;
  bool killed = false;
  std::vector<SlotCell> cells;  // by DomainSummary::columns
};

struct TimedKill {
  double t = 0;
  KillReport report;
};

// A domain as it stood at one sample.
struct TimedDomain {
  double t = 0;
  DomainState domain;
};

// The worst first.
enum class Outcome : uint8_t {
  killed,
  full,
  thrashing,
  running_out,
  growing,     // steadily, with no limit near
  incomplete,  // nothing went wrong before the recording stops, which was too soon
  withdrawn,
  healthy,
  last = healthy
};
constexpr std::string_view name_of(Outcome outcome) {
  return nth(outcome, "killed", "full", "thrashing", "heading", "growing", "incomplete", "passed",
             "healthy");
}

struct DomainSummary {
  std::string node;  // where the recordings of several nodes are shown together
  Outcome outcome = Outcome::healthy;
  bool job_only = false;  // the figures are of one job's processes, under a limit that others share
  int64_t began_unix_ns = 0;
  std::optional<TimedDomain> basis;  // the sample that decides the outcome; empty if not watched
  std::vector<UsageRow> rows;
  size_t samples_per_row = 1;
  std::vector<double> columns;  // when each of the slots' cells ends
  std::vector<SlotSummary> slots;
  bool slots_left_out = false;
  std::vector<TimedKill> kills;  // the first few and the last
  std::vector<double> kill_times;
  size_t kill_count = 0;
  double peak = 0;
  double fullest = 0;              // the highest share of the capacity
  std::optional<double> peak_rss;  // summed
  double warned_seconds = 0;
  double thrashing_seconds = 0;
  Rescues rescues;  // these two are of the command that was recorded
  bool was_rescued = false;
};

// One node of a job that ran on several.
struct NodeSummary {
  std::string name;
  Outcome outcome = Outcome::healthy;
  std::vector<int32_t> ranks;
  double peak = 0;
  int64_t limit = 0;
};

struct RecordingSummary {
  bool recorded = false;  // else made from kill reports, with one entry of `domains` for each
  SourceHealth health;
  int64_t samples = 0;
  std::vector<DomainSummary> domains;  // the worst outcome first; of kill reports, the newest
  size_t domain_count = 0;             // with those that were left out
  std::optional<JobRecord> job;        // these two as in a JobSummary, if one command was recorded
  std::optional<DomainState> crowded;
  std::vector<NodeSummary> nodes;     // the worst first; empty unless there are several
  std::optional<CurveSummary> curve;  // if the samples are the rows of a logged curve
};

}  // namespace oomcast
