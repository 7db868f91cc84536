#include "agent/cli/curve_flags.h"

#include <fmt/core.h>

#include "agent/base/units.h"

namespace oomcast {
namespace {

// A flag that stores what `parse` makes of its text.
template <typename T>
Flag parsed_flag(const char* name, const char* kind, std::optional<T>& value,
                 Result<T> (*parse)(std::string_view), const char* help,
                 const std::vector<std::string>& choices = {}) {
  const auto take = [&value, parse](const std::string& text) {
    return parse(text).map([&](T parsed) { value = std::move(parsed); });
  };
  return {.name = name, .value = kind, .help = help, .take = take, .choices = choices};
}

Result<int64_t> parse_total(std::string_view text) {
  auto bytes = parse_size(text);
  if (bytes && *bytes < 1 << 20) return fail("no host has so little memory", "write it as 64G");
  return bytes;
}

Result<curves::MemoryUnit> parse_unit(std::string_view text) {
  if (auto unit = curves::memory_unit_or_bytes(text)) return *unit;
  return fail(
      curves::quote(text) + " is not a unit of memory",
      "choose from bytes, KiB, MiB, GiB and percent, or give a number of bytes such as 1e6");
}

Result<curves::TimeUnit> parse_time_unit(std::string_view text) {
  if (const auto unit = curves::time_unit(text)) return *unit;
  if (const auto step = parse_duration(text); step && step->count() > 0)
    return curves::TimeUnit{fmt::format("steps of {}", text), to_seconds(step->count())};
  return fail(curves::quote(text) + " is not a unit of time",
              "choose from ns, us, ms, s, min, h and d, or give a step's length such as 2.5s");
}

Result<char> parse_decimal(std::string_view text) {
  if (text == "point" || text == ".") return '.';
  if (text == "comma" || text == ",") return ',';
  return fail(curves::quote(text) + " is not a decimal mark", "choose point or comma");
}

}  // namespace

std::vector<Flag> with_curve_flags(std::vector<Flag> first, curves::Options& options) {
  first.insert(
      first.end(),
      {parsed_flag("--limit", "SIZE", options.limit, curves::parse_limit,
                   "The memory limit of a logged curve: a size such as 64G, or a share of the "
                   "host such as 95%"),
       parsed_flag("--total", "SIZE", options.total, parse_total,
                   "The memory that percentages are of, usually the host's"),
       text_flag("--column", "NAME", options.column,
                 "The column or series that holds memory; a part of its name will do"),
       parsed_flag("--unit", "UNIT", options.unit, parse_unit,
                   "That column's unit: bytes, KiB, MiB, GiB, percent, or a number of bytes such "
                   "as 1e6",
                   {"bytes", "KiB", "MiB", "GiB", "percent"}),
       text_flag("--series", "LABEL", options.series,
                 "Where several ranks log in turn: one of them, such as rank=0, or sum, or all"),
       text_flag("--time-column", "NAME", options.time_column, "The column that holds the time"),
       parsed_flag(
           "--time-unit", "UNIT", options.time_unit, parse_time_unit,
           "That column's unit: ns, us, ms, s, min, h or d, or a step's length such as 2.5s",
           {"ns", "us", "ms", "s", "min", "h", "d"}),
       parsed_flag("--decimal", "point|comma", options.decimal, parse_decimal,
                   "The decimal mark, where the file leaves it open", {"point", "comma"})});
  return first;
}

}  // namespace oomcast
