// Reads a time column: elapsed time, Unix time or ISO 8601.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "agent/base/error.h"

namespace oomcast::curves {

// Unix time from 1979 to 2223. Elapsed time stays below it, at under ten years.
inline constexpr double kEarliestUnixTime = 3e8;
inline constexpr double kLatestUnixTime = 8e9;

struct TimeUnit {
  std::string name;
  double seconds = 1;
};

// "s", "ms", "minutes", "h".
std::optional<TimeUnit> time_unit(std::string_view word);

// Whether the cell is a date, or a number as large as Unix time.
bool is_instant(std::string_view cell);

class Clock {
 public:
  enum class Kind : uint8_t { elapsed, duration, unix_time, zoned_date, local_date };

  // Decides from `cell` what the column holds. `first` are the column's first two cells, and
  // `unit` is that of a flag or of its name.
  static Result<Clock> of(std::string_view cell, std::span<const std::string, 2> first,
                          const std::optional<TimeUnit>& unit, char decimal);

  // Seconds: since 1970 if is_absolute(). A date without a zone is taken as UTC.
  [[nodiscard]] Result<double> read(std::string_view cell) const;

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_absolute() const { return kind_ >= Kind::unix_time; }
  [[nodiscard]] std::string description() const;

 private:
  Kind kind_ = Kind::elapsed;
  TimeUnit unit_{"seconds"};
  char decimal_ = '.';
};

}  // namespace oomcast::curves
