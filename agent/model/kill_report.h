// What is known about one time that a domain ran out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/domain_state.h"

namespace oomcast {

// A moment before a kill, with what was forecast then.
struct Moment {
  double seconds_before = 0;
  double used = 0;
  double peak = 0;
  double capacity = 0;
  Parts parts;
  std::optional<Countdown> forecast;
};

// How a kill is known.
enum class Witness : uint8_t {
  probe,      // a probe saw the kill and its victim
  counter,    // the kernel's counter shows the kill, and the victim is inferred
  silence,    // the recording stops when a kill was forecast
  threshold,  // a process ended just as the killer's threshold was reached
  last = threshold
};
constexpr std::string_view name_of(Witness witness) {
  return nth(witness, "probe", "counter", "silence", "threshold");
}

struct KillReport {
  std::string id;  // sorts by time
  int64_t unix_ns = 0;
  DomainKind kind = DomainKind::host;
  std::string cgroup;
  int64_t limit = 0;
  bool group = false;
  int32_t trigger_pid = 0;  // 0 if unknown
  Witness witness = Witness::probe;
  std::vector<ProcessState> victims;      // the kernel's choice comes first
  std::optional<DomainState> domain;      // at the last sample before; empty if it was not watched
  std::optional<double> warning_seconds;  // for how long a kill had been forecast without a break
  std::vector<Moment> history;
  std::vector<ProcessState> processes;  // the largest in the domain at that sample
  std::optional<Blame> blame;
  Killer killer = Killer::kernel;
  int32_t signal = 0;    // that `trigger_pid` sent; 0 for the kernel, and where it was not seen
  std::string sender;    // that process's name
  int32_t in_a_row = 1;  // its place among kills of one job that come soon after one another
};

}  // namespace oomcast
