// A memory curve that another tool logged, and what the analysis concludes from it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/model/forecast.h"

namespace oomcast {

// A curve in percent of an unknown total is analysed as if 1% were this many bytes.
inline constexpr double kBytesPerPercent = 0x1p30;

// How the file was read. The names come from the file, and may hold any bytes.
struct CurveOrigin {
  std::string format;
  std::string column;
  std::string unit;
  std::string time_column;
  std::string time_unit;
  std::optional<int64_t> began_unix_ns;  // empty for elapsed time
  bool in_percent = false;               // sizes are scaled by kBytesPerPercent
  bool finished = false;                 // the log says that the job ended well
  std::vector<std::string> notes;        // for the user: rows left out, what the column misses
};

struct CurvePoint {
  double seconds = 0;  // elapsed time as logged, or the time since the earliest timestamp
  double bytes = 0;
};

struct LoggedCurve {
  CurveOrigin origin;
  int64_t limit = 0;
  std::vector<CurvePoint> points;  // at least one, in time order; a time can repeat
};

// An unbroken alarm.
struct AlarmSpan {
  double from = 0;
  std::optional<double> until;  // empty if it stood until the limit was reached or the log ended
};

struct CurveSummary {
  CurveOrigin origin;
  int64_t limit = 0;
  size_t rows = 0;
  CurvePoint first;
  CurvePoint last;
  CurvePoint peak;
  Forecast forecast;                 // at the last row
  std::optional<double> reached_at;  // the first row at or over the limit
  std::optional<AlarmSpan> alarm;    // the latest one before `reached_at`
};

}  // namespace oomcast
