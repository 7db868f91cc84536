// Reads a memory curve from a log that another tool wrote. docs/curves.md lists the formats.
#pragma once

#include <istream>

#include "agent/model/curve.h"
#include "agent/sources/curves/numbers.h"
#include "agent/sources/curves/table.h"
#include "agent/sources/curves/times.h"

namespace oomcast::curves {

// Text, and whatever comes through a pipe, is held in memory. Binary files are streamed.
inline constexpr size_t kLargestInMemory = size_t{1} << 30;

struct Limit {
  double amount = 0;  // bytes, or percent of the host's memory
  bool is_percent = false;
};

// "64G" or "95%".
Result<Limit> parse_limit(std::string_view text);

// All but the limit is found from the file where it is not given.
struct Options {
  std::optional<Limit> limit;
  std::optional<int64_t> total;  // the host's memory, to which percentages refer
  std::string column;
  std::string time_column;
  std::string series;  // labels such as "rank=0", "sum" or "all", with commas between them
  std::optional<MemoryUnit> unit;
  std::optional<TimeUnit> time_unit;
  std::optional<char> decimal;
  bool in_file_order = false;  // rows out of time order are an error; otherwise they are sorted
};

// `log` must be seekable. `file_name` gives an MLflow metric its name.
Result<LoggedCurve> parse_curve(std::istream& log, std::string_view file_name,
                                const Options& options);

// `path` is a file, a folder that holds logs, or "-" for standard input.
Result<LoggedCurve> read_curve(const std::string& path, const Options& options);

}  // namespace oomcast::curves
