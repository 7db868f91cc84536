#include "agent/sources/curves/numbers.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "agent/base/text.h"

namespace oomcast::curves {
namespace {

constexpr std::string_view kDigits = "0123456789";

// The length of the thousands separator at the start of `text`, or 0.
size_t separator_length(std::string_view text, char decimal_mark) {
  for (const std::string_view separator :
       {decimal_mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f"}) {
    if (text.starts_with(separator)) return separator.size();
  }
  return 0;
}

size_t leading_digits(std::string_view text) {
  return std::min(text.find_first_not_of(kDigits), text.size());
}

}  // namespace

std::optional<MemoryUnit> memory_unit(std::string_view word) {
  const std::string lower = lower_case(trim(word));
  if (lower == "%" || lower == "percent" || lower == "percentage" || lower == "pct")
    return MemoryUnit{"percent"};
  if (lower == "b" || lower == "byte" || lower == "bytes") return MemoryUnit{"bytes", 1};
  constexpr std::array<std::string_view, 4> kPrefixes{"kilo", "mega", "giga", "tera"};
  constexpr std::array<std::string_view, 5> kEndings{"", "b", "i", "ib", "bytes"};
  for (size_t i = 0; i < kPrefixes.size(); ++i) {
    if (!lower.starts_with(kPrefixes[i][0])) continue;
    const std::string_view ending =
        std::string_view(lower).substr(lower.starts_with(kPrefixes[i]) ? kPrefixes[i].size() : 1);
    if (std::ranges::find(kEndings, ending) != kEndings.end())
      return MemoryUnit{fmt::format("{}iB", "KMGT"[i]), std::pow(1024.0, i + 1)};
  }
  return std::nullopt;
}

std::optional<MemoryUnit> memory_unit_or_bytes(std::string_view word) {
  const auto bytes = read_number(trim(word), '.');
  if (bytes && *bytes > 0) return MemoryUnit{fmt::format("units of {} bytes", *bytes), bytes};
  return memory_unit(word);
}

bool is_missing(std::string_view cell) {
  if (leading_digits(cell.substr(0, 1)) > 0) return false;
  constexpr std::array<std::string_view, 14> kWords{"",     "-",    "nan",      "-nan",     "na",
                                                    "n/a",  "#n/a", "null",     "none",     "inf",
                                                    "+inf", "-inf", "infinity", "-infinity"};
  return std::ranges::find(kWords, lower_case(cell)) != kWords.end();
}

std::pair<std::string_view, std::string_view> split_suffix(std::string_view cell) {
  size_t end = cell.size();
  while (end > 0 &&
         (cell[end - 1] == '%' || std::isalpha(static_cast<unsigned char>(cell[end - 1])) != 0))
    --end;
  return {trim(cell.substr(0, end)), cell.substr(end)};
}

std::optional<char> decimal_mark_of(std::string_view number) {
  if (number.find_first_of(".,") == std::string_view::npos) return std::nullopt;
  const bool point = read_number(number, '.').has_value();
  const bool comma = read_number(number, ',').has_value();
  if (point == comma) return std::nullopt;
  return point ? '.' : ',';
}

bool is_ambiguous(std::string_view number) {
  return number.find_first_of(".,") != std::string_view::npos && read_number(number, '.') &&
         read_number(number, ',');
}

std::optional<double> read_number(std::string_view number, char decimal_mark) {
  std::string plain = number.starts_with('-') ? "-" : "";
  if (number.starts_with('-') || number.starts_with('+')) number.remove_prefix(1);
  const size_t lead = leading_digits(number);
  const bool can_group = lead >= 1 && lead <= 3 && number[0] != '0';
  plain += number.substr(0, lead);
  number.remove_prefix(lead);
  while (const size_t length = separator_length(number, decimal_mark)) {
    number.remove_prefix(length);
    if (!can_group || leading_digits(number) != 3) return std::nullopt;
    plain += number.substr(0, 3);
    number.remove_prefix(3);
    if (number.starts_with('e') || number.starts_with('E')) return std::nullopt;
  }
  if (number.starts_with(decimal_mark)) {
    plain += '.';
    number.remove_prefix(1);
  }
  const auto value = parse_number<double>(plain.append(number));
  return value && std::isfinite(*value) ? value : std::nullopt;
}

}  // namespace oomcast::curves
