// What `top` shows, read back from the JSON API. The server is not trusted: any field may be
// missing or of another type, and text is foreign.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/error.h"
#include "agent/model/state.h"

namespace oomcast::terminal {

using Figure = std::optional<double>;  // empty where unknown

// Roles, shapes and causes stay text, since a newer agent may have more of them.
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
  bool counted_from_start = true;
};

struct Domain {
  std::string kind;
  std::string cgroup;
  std::string device;
  std::vector<std::string> workloads;
  Workload place;  // what they all share
  Figure limit;
  bool enforced = true;
  Figure used;
  Figure headroom;
  bool thrashing = false;
  Figure seconds;
  Figure earliest;
  Figure latest;
  std::string shape;
  Figure growth;
  Figure plateau;
  Process victim;
  std::string cause;  // empty for none
  std::string evidence;
  std::string remedy;
  Process culprit;
};

struct Status {
  std::string source;
  std::string time;
  double monotonic_seconds = 0;
  std::vector<Process> processes;
  std::vector<Domain> domains;
  std::vector<std::string> probes_off;
  Figure processes_over_cap;
};

struct Kill {
  std::string id;
  std::string time;
  std::string witness;
  Process victim;
  size_t victims = 1;
  Figure warning_seconds;
  Domain domain;
};

Result<Status> parse_status(std::string_view json);

// A list of kill reports, or one.
Result<std::vector<Kill>> parse_kills(std::string_view json);

// The same value on one line of printable ASCII.
Result<std::string> plain_json(std::string_view json);

}  // namespace oomcast::terminal
