// Splitting, number parsing, and escaping of untrusted text for display.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace oomcast {

// Empty pieces are dropped.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string_view trim(std::string_view text);

std::string lower_case(std::string_view text);  // of ASCII letters

inline bool has_substring(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Empty unless all of `text` is one number.
template <typename T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const char* end = text.data() + text.size();
  auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

// Valid UTF-8 with no control characters: every other byte becomes the four characters \xNN.
std::string printable(std::string_view text);

// `lead` and then `text`, broken at spaces into lines of 100 columns at most. Later lines are
// indented by `indent`. A figure stays with its unit, and a word is never split.
std::string wrapped(std::string_view lead, std::string_view text, size_t indent);

}  // namespace oomcast
