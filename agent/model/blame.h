// Which Python lines allocated the memory that is still resident.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/model/enum_names.h"

namespace oomcast {

struct StackFrame {
  std::string file;
  int32_t line = 0;  // 0 if the code has none there
  std::string function;

  bool operator==(const StackFrame&) const = default;
};

struct StackBytes {
  int64_t fresh = 0;
  int64_t copied = 0;  // on write
  int64_t shared = 0;

  [[nodiscard]] int64_t total() const { return fresh + copied + shared; }
  void operator+=(const StackBytes& more) {
    fresh += more.fresh;
    copied += more.copied;
    shared += more.shared;
  }
};

enum class Origin : uint8_t {
  own,      // the user's code
  library,  // a stack with none of it
  native,   // no Python frame
  unread,   // Python, but its stack could not be read
  last = unread
};
constexpr std::string_view name_of(Origin origin) {
  return nth(origin, "own", "library", "native", "unread");
}

struct BlamedLine {
  Origin origin = Origin::native;
  StackFrame at;  // the innermost frame of that origin
  StackBytes held;
  std::vector<StackFrame> stack;  // the one that holds most, outermost first
  std::vector<int32_t> pids;      // those that hold most come first
  int64_t newest_ns = 0;
  bool startup = false;      // an import, or done before training began: no part of the growth
  bool uses_holder = false;  // a function on its stack uses the Blame's `holder`
  std::string library;       // the Blame's, if this line has most of the growth

  [[nodiscard]] bool has_frame() const { return origin <= Origin::library; }
};

// A process's cyclic garbage collector.
struct Collector {
  int32_t pid = 0;
  bool enabled = true;
  bool in_worker = false;
};

struct Blame {
  int64_t began_ns = 0;  // tells one capture from another
  int64_t time_ns = 0;
  int64_t sample_bytes = 0;       // what one sampled page stands for
  StackBytes all;                 // with the lines that are too small to list
  std::vector<BlamedLine> lines;  // largest first
  std::vector<int32_t> pids;      // that were followed, in order
  std::vector<Collector> collectors;
  std::vector<std::string> notes;  // on what could not be read
  // These are concluded from other measurements, and are not stored.
  std::string holder;  // the name of the likeliest, if a census has found one
  std::vector<std::string> holder_used_in;
  std::string library;         // in place of those, the file of a library that keeps most of it
  double measured_growth = 0;  // of the job during the capture, start-up included; 0 if unknown

  // The largest line that is tied to the holder, else the largest. Null if all is start-up.
  [[nodiscard]] const BlamedLine* leading_line() const {
    const BlamedLine* found = nullptr;
    for (const BlamedLine& line : lines) {
      if (!line.startup && (found == nullptr || (line.uses_holder && !found->uses_holder)))
        found = &line;
    }
    return found;
  }
  [[nodiscard]] int64_t growth() const {
    int64_t bytes = all.total();
    for (const BlamedLine& line : lines) bytes -= line.startup ? line.held.total() : 0;
    return bytes;
  }
  // The share of the job's growth after start-up that the lines account for.
  [[nodiscard]] std::optional<double> coverage() const {
    const double after_startup = measured_growth - static_cast<double>(all.total() - growth());
    if (measured_growth <= 0 || after_startup < 16.0 * static_cast<double>(sample_bytes))
      return std::nullopt;
    return std::min(static_cast<double>(growth()) / after_startup, 1.0);
  }
  [[nodiscard]] double share_of(const BlamedLine& line) const {
    const int64_t whole = growth();
    return whole > 0 ? static_cast<double>(line.held.total()) / static_cast<double>(whole) : 0;
  }
};

}  // namespace oomcast
