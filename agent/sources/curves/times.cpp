#include "agent/sources/curves/times.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/sources/curves/numbers.h"
#include "agent/sources/curves/table.h"

namespace oomcast::curves {
namespace {

struct UnitWords {
  std::string_view name;
  double seconds;
  std::string_view spellings;  // with a space on both sides of each
};

constexpr std::array<UnitWords, 7> kUnits{{
    {"seconds", 1, " s sec secs second seconds "},
    {"milliseconds", 1e-3, " ms msec millis milliseconds "},
    {"microseconds", 1e-6, " us usec micros microseconds "},
    {"nanoseconds", 1e-9, " ns nsec nanos nanoseconds "},
    {"minutes", 60, " m min mins minute minutes "},
    {"hours", 3600, " h hr hrs hour hours "},
    {"days", 86400, " d day days "},
}};

struct Date {
  double seconds = 0;
  bool zoned = false;
};

// Only the forms that start with the year, since the others are ambiguous.
std::optional<Date> read_date(std::string_view cell) {
  if (cell.find_first_not_of("0123456789") != 4) return std::nullopt;
  const std::string text(cell);
  for (const char* form :
       {"%Y-%m-%dT%T", "%Y-%m-%d %T", "%Y/%m/%d %T", "%Y-%m-%d_%H-%M-%S", "%Y-%m-%d_%T",
        "%Y-%m-%d,%T", "%Y.%m.%d %T", "%Y-%m-%dT%R", "%Y-%m-%d %R", "%Y/%m/%d %R"}) {
    std::tm fields{};
    const char* stop = strptime(text.c_str(), form, &fields);
    if (stop == nullptr) continue;
    Date date{static_cast<double>(timegm(&fields))};
    std::string_view rest = stop;
    if (rest.starts_with('.') || rest.starts_with(',')) {
      const size_t end = std::min(rest.find_first_not_of("0123456789", 1), rest.size());
      date.seconds += read_number(rest.substr(0, end), rest[0]).value_or(0);
      rest.remove_prefix(end);
    }
    if (rest.empty()) return date;
    date.zoned = true;
    if (trim(rest) == "UTC") return date;
    stop = strptime(rest.data(), "%z", &fields);  // `rest` ends where `text` does
    if (stop == nullptr || *stop != '\0') return std::nullopt;
    date.seconds -= static_cast<double>(fields.tm_gmtoff);
    return date;
  }
  return std::nullopt;
}

// "1:02:03", Slurm's "2-01:02:03" or "1h2m3s".
std::optional<double> read_duration(std::string_view cell, char decimal) {
  const std::vector<std::string_view> parts = split(cell, ':');
  if (parts.size() != 3) {
    std::string compact(cell);
    std::erase(compact, ' ');
    const auto duration = parse_duration(compact);
    return duration ? std::optional(to_seconds(duration->count())) : std::nullopt;
  }
  const size_t dash = parts[0].find('-');
  const bool has_days = dash != std::string_view::npos;
  const auto days = parse_number<unsigned>(has_days ? parts[0].substr(0, dash) : "0");
  const auto hours = parse_number<unsigned>(parts[0].substr(has_days ? dash + 1 : 0));
  const auto minutes = parse_number<unsigned>(parts[1]);
  const auto seconds = read_number(parts[2], decimal);
  if (!days || !hours || !minutes || !seconds) return std::nullopt;
  return *days * 86400.0 + *hours * 3600.0 + *minutes * 60.0 + *seconds;
}

// A spreadsheet stores a date as days since 1900, so rows differ by a small fraction.
bool may_be_spreadsheet_dates(std::span<const std::string, 2> cells, char decimal) {
  constexpr double kYear2000 = 36526;
  constexpr double kYear2100 = 73051;
  constexpr double kLongestStep = 0.05;
  const double first = read_number(cells[0], decimal).value_or(0);
  const double second = read_number(cells[1], decimal).value_or(0);
  return first >= kYear2000 && first < kYear2100 && second != first &&
         std::abs(second - first) < kLongestStep;
}

}  // namespace

std::optional<TimeUnit> time_unit(std::string_view word) {
  const std::string spaced = " " + lower_case(trim(word)) + " ";
  for (const auto& [name, seconds, spellings] : kUnits) {
    if (has_substring(spellings, spaced)) return TimeUnit{std::string(name), seconds};
  }
  return std::nullopt;
}

bool is_instant(std::string_view cell) {
  return read_date(cell) || parse_number<double>(cell) >= kEarliestUnixTime;
}

Result<Clock> Clock::of(std::string_view cell, std::span<const std::string, 2> first,
                        const std::optional<TimeUnit>& unit, char decimal) {
  Clock clock;
  clock.decimal_ = decimal;
  const auto number = read_number(cell, decimal);
  if (!number) {
    const auto date = read_date(cell);
    if (!date && !read_duration(cell, decimal)) {
      return fail(quote(cell) + " is not a time",
                  "write seconds, Unix time, or a date with the year first, such as "
                  "2025-01-31T12:00:00");
    }
    clock.kind_ = !date ? Kind::duration : date->zoned ? Kind::zoned_date : Kind::local_date;
    return clock;
  }
  if (!unit && may_be_spreadsheet_dates(first, decimal)) {
    return fail(quote(cell) + " may be seconds or a spreadsheet's date",
                "give --time-unit s, or --time-unit d for a date");
  }
  clock.unit_ = unit.value_or(clock.unit_);
  if (*number * clock.unit_.seconds < kEarliestUnixTime) return clock;
  clock.kind_ = Kind::unix_time;
  for (const auto& [name, seconds, spellings] : std::span(kUnits).first(4)) {
    if (*number * clock.unit_.seconds >= kLatestUnixTime)
      clock.unit_ = {std::string(name), seconds};
  }
  return clock;
}

Result<double> Clock::read(std::string_view cell) const {
  std::optional<double> seconds;
  if (kind_ == Kind::duration) {
    seconds = read_duration(cell, decimal_);
  } else if (kind_ == Kind::elapsed || kind_ == Kind::unix_time) {
    if (const auto number = read_number(cell, decimal_)) seconds = *number * unit_.seconds;
  } else if (const auto date = read_date(cell);
             date && date->zoned == (kind_ == Kind::zoned_date)) {
    seconds = date->seconds;
  }
  // Spreadsheet dates count as elapsed days, and so need the wider range.
  const double most = is_absolute() || unit_.name == "days" ? kLatestUnixTime : kEarliestUnixTime;
  if (seconds && *seconds >= (is_absolute() ? kEarliestUnixTime : -kEarliestUnixTime) &&
      *seconds < most)
    return *seconds;
  return fail(fmt::format("{} is not a time in {}", quote(cell), description()),
              "write every time in one form, or remove the row");
}

std::string Clock::description() const {
  if (kind_ == Kind::unix_time) return fmt::format("Unix {}", unit_.name);
  if (kind_ == Kind::elapsed) return unit_.name;
  if (kind_ == Kind::duration) return "hours, minutes and seconds";
  return kind_ == Kind::zoned_date ? "ISO 8601" : "ISO 8601 without a zone";
}

}  // namespace oomcast::curves
