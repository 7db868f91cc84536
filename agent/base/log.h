// Messages on standard error, by default one line each. Control characters are escaped.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/base/error.h"

namespace oomcast::log {

enum class Level { debug, info, warning, error };

void set_level(Level level);
// Makes each line a JSON object with `time`, `level` and `message`.
void write_json();
// Switches to the format for a job's own log: "oomcast 14:03:59 node7: ...", in local time.
void sign_lines_with(const std::string& host);
// `fields` is a JSON object, whose members a line in JSON also gets.
void write(Level level, std::string_view message, std::string_view fields = "{}");

// For a job's own log: a message with labelled rows below it. It is wrapped, and starts on a fresh
// line, clear of a progress bar.
struct Row {
  std::string label;
  std::string text;
};
void write_rows(std::string_view headline, const std::vector<Row>& rows = {});

// "oomcast: MESSAGE", with no time and at any level: a command's own remark to its user.
void notice(std::string_view message);

inline void debug(std::string_view message) {
  write(Level::debug, message);
}
inline void info(std::string_view message) {
  write(Level::info, message);
}
inline void warning(std::string_view message) {
  write(Level::warning, message);
}

// For work that is retried every sample: logs a failure when it begins or changes.
class Recurring {
 public:
  // Returns whether `outcome` is a success.
  bool check(const Result<>& outcome);

 private:
  std::string last_;
};

}  // namespace oomcast::log
