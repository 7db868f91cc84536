// What `top`, `jobs` and `report` read back from JSON. The writer may be newer or untrusted, so
// figures can be unknown, text can be unprintable, and roles, shapes and causes stay text.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/model/job_record.h"
#include "agent/model/kill_report.h"

namespace oomcast::json {

using Figure = std::optional<double>;  // empty where unknown

// A name from a newer oomcast reads as `otherwise`.
template <typename Enum>
Enum named(std::string_view name, Enum otherwise) {
  for (int i = 0; i <= static_cast<int>(Enum::last); ++i) {
    if (name_of(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
  }
  return otherwise;
}

struct Process {
  int32_t pid = 0;  // 0 for no process
  int32_t parent_pid = 0;
  std::string comm;
  std::string role;
  std::optional<int32_t> rank;
  std::optional<int32_t> worker;
  Workload workload;
  std::string cgroup;
  Figure rss;
  Figure max_rss;
  Figure growth;
  Figure cow;
  bool cow_estimated = false;
  std::optional<bool> counted_from_start;
};

struct HeldBy {
  Process process;
  std::string name;
  std::string type;
  std::string item_type;
  int64_t items = 0;
  double items_per_second = 0;
  Figure bytes;
  Figure bytes_per_second;
  std::string text;
};

struct TimeLeft {
  Figure seconds;
  Figure earliest;
  Figure latest;
};

struct Domain : TimeLeft {
  std::string kind;
  std::string cgroup;
  std::string device;
  std::vector<std::string> workloads;
  Workload place;  // what all its workloads share
  Figure limit;
  int64_t swap_limit = 0;
  int64_t throttle = 0;
  bool enforced = true;
  std::string killer;
  bool until_job_ends = false;
  Figure used;
  Figure headroom;
  bool thrashing = false;
  std::optional<std::vector<Workload>> at_risk;
  std::string outlook;
  bool alarm = false;
  std::string shape;
  Figure growth;
  Figure plateau;
  Process victim;
  std::string cause;
  std::string evidence;
  std::optional<std::string> observations;  // stored reports may lack it
  std::string remedy;
  Process culprit;
  std::optional<int32_t> workers_that_fit;
  Figure limit_needed;
  std::vector<HeldBy> holders;

  // A kind from a newer oomcast is shown as a cgroup is.
  [[nodiscard]] const KindOfDomain& is() const { return facts_of(named(kind, DomainKind::cgroup)); }
};

struct Probe {
  std::string name;
  bool attached = true;
};

struct Status {
  std::string source;
  std::string time;
  double monotonic_seconds = 0;
  std::vector<Process> processes;
  std::vector<Domain> domains;
  std::vector<Probe> probes;
  int64_t processes_over_cap = 0;
};

struct HistoryPoint : Moment, TimeLeft {};

struct StackLine : BlamedLine {
  std::string origin_name;
};

struct Stacks : Blame {
  std::vector<StackLine> own;
  std::vector<StackLine> elsewhere;
  std::vector<StackLine> startup;
  std::vector<int32_t> gc_disabled_pids;
};

struct Kill {
  std::string id;
  std::string time;
  std::string kind;
  std::string cgroup;
  int64_t limit = 0;
  bool group = false;
  int32_t trigger_pid = 0;
  std::string killer;
  std::string sender;
  std::string witness;
  Process victim;
  std::vector<Process> victims;
  Figure warning_seconds;
  std::optional<Domain> domain;
  std::vector<HistoryPoint> history;
  std::vector<Process> processes;
  Stacks stacks;
};

struct Job : JobRecord {
  std::string began;
  std::string ended;
  bool peak_estimated = true;
  std::string verdict_name;
  std::string killer_name;
  std::string cause_name;
  std::string sizing_name;
};

// Nanoseconds since 1970, from a time such as 2025-01-31T12:00:00.5Z.
std::optional<int64_t> unix_ns(const std::string& time);

// Fills in only the fields that were read.
KillReport to_report(const Kill& kill, bool has_stacks);
JobRecord to_record(const Job& job);

}  // namespace oomcast::json
