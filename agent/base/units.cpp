#include "agent/base/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <utility>

#include "agent/base/text.h"

namespace oomcast {
namespace {

std::string with_unit(double value, std::string_view unit) {
  return fmt::format("{:.{}f} {}", value, std::abs(value) < 9.95 && value != 0 ? 1 : 0, unit);
}

// In lower case, and with the no-break spaces of a copied figure as plain ones.
std::string plain_form(std::string_view text) {
  std::string plain = lower_case(text);
  for (const std::string_view space : {"\u00a0", "\u202f", "\u2009"}) {
    for (size_t at = 0; (at = plain.find(space, at)) != std::string::npos;)
      std::fill_n(plain.begin() + static_cast<ptrdiff_t>(at), space.size(), ' ');
  }
  return std::string(trim(plain));
}

// Removes the number that `rest` starts with. It has no sign.
std::optional<double> take_number(std::string_view& rest) {
  if (rest.find_first_of("0123456789.") != 0) return std::nullopt;
  double number = 0;
  const auto [stop, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
  if (error != std::errc()) return std::nullopt;
  rest.remove_prefix(static_cast<size_t>(stop - rest.data()));
  return number;
}

Result<> refuse_comma(std::string_view text) {
  if (!has_substring(text, ",")) return {};
  return fail(fmt::format("'{}' is ambiguous, since a comma can mark decimals or thousands", text),
              "write decimals with a point, as in 1.5, and thousands with no mark");
}

std::optional<double> seconds_with_units(std::string_view rest) {
  constexpr std::array<std::pair<std::string_view, double>, 6> kUnits{
      {{"ms msec millisecond", 1e-3},
       {"s sec second", 1},
       {"m min minute", 60},
       {"h hr hour", 3600},
       {"d day", 86400},
       {"w week", 7 * 86400}}};
  double total = 0;
  do {
    const auto number = take_number(rest);
    const size_t end = std::min(rest.find_first_of("0123456789."), rest.size());
    std::string_view name = trim(rest.substr(0, end));
    if (name.size() > 2 && name.ends_with('s')) name.remove_suffix(1);
    const auto* unit = std::ranges::find_if(kUnits, [&](const auto& names) {
      return std::ranges::count(split(names.first, ' '), name) > 0;
    });
    if (!number || unit == kUnits.end()) return std::nullopt;
    total += *number * unit->second;
    rest.remove_prefix(end);
  } while (!rest.empty());
  return total;
}

// HOURS:MINUTES:SECONDS, or DAYS-HOURS[:MINUTES[:SECONDS]].
std::optional<double> seconds_of_slurm(std::string_view rest) {
  const size_t dash = rest.find('-');
  const auto days = dash == std::string_view::npos ? std::optional<uint32_t>(0)
                                                   : parse_number<uint32_t>(rest.substr(0, dash));
  rest.remove_prefix(dash + 1);
  const auto parts = split(rest, ':');
  if (!days || std::ssize(parts) != std::ranges::count(rest, ':') + 1 || parts.size() > 3 ||
      (dash == std::string_view::npos && parts.size() < 3))
    return std::nullopt;
  double total = *days * 86400.0;
  double unit = 3600;
  for (const std::string_view part : parts) {
    const auto number = parse_number<uint32_t>(part);
    if (!number) return std::nullopt;
    total += *number * std::exchange(unit, unit / 60);
  }
  return total;
}

}  // namespace

Result<std::chrono::nanoseconds> parse_duration(std::string_view text) {
  constexpr double kLongest = 3650 * 86400.0;
  if (const auto clear = refuse_comma(text); !clear) return tl::unexpected(clear.error());
  const std::string plain = plain_form(text);
  auto seconds = seconds_with_units(plain);
  if (!seconds) seconds = seconds_of_slurm(plain);
  if (!seconds && seconds_of_slurm(plain + ":0")) {
    return fail(
        fmt::format("'{}' is ambiguous, since it can be minutes:seconds or hours:minutes", text),
        "write all three parts, as in 00:10:00, or a unit, as in 10min");
  }
  if (!seconds) {
    return fail(fmt::format("'{}' is not a duration", text),
                "write a number and a unit, such as 250ms, 5s, 10m or 2h");
  }
  if (*seconds > kLongest) return fail(fmt::format("'{}' is too long", text), "stay under 3650d");
  return std::chrono::nanoseconds(std::llround(*seconds * 1e9));
}

Result<int64_t> parse_size(std::string_view text) {
  constexpr double kLargest = 0x1p60;
  constexpr double kFewestMillibytes = 1e9;  // as MiB, this would be a petabyte
  if (const auto clear = refuse_comma(text); !clear) return tl::unexpected(clear.error());
  const std::string plain = plain_form(text);
  std::string_view unit = plain;
  const auto number = take_number(unit);
  unit = trim(unit);
  const size_t power =
      unit.empty() ? std::string_view::npos : std::string_view("bkmgt").find(unit[0]);
  const std::string_view rest = unit.substr(unit.empty() ? 0 : 1);
  const bool known = power != std::string_view::npos &&
                     (rest.empty() || (power > 0 && (rest == "b" || rest == "i" || rest == "ib")));
  // A bare number is megabytes to Slurm and bytes to Docker. Only a large one is unambiguous.
  const bool plain_bytes = unit.empty() && number >= 16 * kMiB;
  if (!number || (!known && !plain_bytes)) {
    const bool is_bare = number && unit.empty();
    return fail(fmt::format("'{}' is not a size{}", text,
                            is_bare ? ": it could be bytes or megabytes" : ""),
                "write a number and a unit, such as 512M, 64GB or 1.5Gi");
  }
  const double bytes = unit == "m" && has_substring(text, "m") && *number >= kFewestMillibytes
                           ? *number / 1000
                           : std::ldexp(*number, known ? 10 * static_cast<int>(power) : 0);
  if (bytes > kLargest) return fail(fmt::format("'{}' is too large", text));
  return std::llround(bytes);
}

double round_up_bytes(double bytes) {
  const double step =
      bytes < 1000 * kMiB ? 10 * kMiB : 1024 * kMiB * (bytes < 9.9 * 1024 * kMiB ? 0.1 : 1);
  return std::ceil(bytes / step) * step;
}

std::string format_bytes(double bytes) {
  if (std::abs(bytes) < 1000) return fmt::format("{:.0f} B", bytes);
  for (const std::string_view unit : {"KiB", "MiB", "GiB"}) {
    bytes /= 1024;
    if (std::abs(bytes) < 1023.5) return with_unit(bytes, unit);
  }
  return with_unit(bytes / 1024, "TiB");
}

std::string format_duration(double seconds) {
  if (seconds < 120) return with_unit(seconds, "s");
  if (seconds < 2 * 3600) return with_unit(seconds / 60, "min");
  if (seconds < 2 * 86400) return with_unit(seconds / 3600, "h");
  return with_unit(seconds / 86400, "days");
}

std::string format_rate(double bytes_per_second) {
  if (std::abs(bytes_per_second) >= kMiB) return format_bytes(bytes_per_second) + "/s";
  if (std::abs(bytes_per_second) * 60 >= kMiB) return format_bytes(bytes_per_second * 60) + "/min";
  return format_bytes(bytes_per_second * 3600) + "/h";
}

std::string format_rfc3339(int64_t unix_ns) {
  const std::time_t seconds = unix_ns / 1'000'000'000;
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", utc.tm_year + 1900,
                     utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                     unix_ns / 1'000'000 % 1000);
}

}  // namespace oomcast
