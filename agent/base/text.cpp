#include "agent/base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace oomcast {
namespace {

bool is_control(char32_t c) {
  const bool reorders_text = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
  return c < 0x20 || (c >= 0x7f && c <= 0x9f) || reorders_text;
}

// The length of the printable character at the start of `text`, or 0.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return is_control(lead) ? 0 : 1;
  if (lead < 0xc0 || lead > 0xf4) return 0;
  const size_t length = 2 + static_cast<size_t>(lead >= 0xe0) + static_cast<size_t>(lead >= 0xf0);
  if (text.size() < length) return 0;
  char32_t c = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if ((byte & 0xc0) != 0x80) return 0;
    c = c << 6 | (byte & 0x3fU);
  }
  constexpr std::array<char32_t, 5> kSmallest{0, 0, 0x80, 0x800, 0x10000};
  const bool valid = c >= kSmallest.at(length) && c <= 0x10ffff && (c < 0xd800 || c > 0xdfff);
  return valid && !is_control(c) ? length : 0;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string printable(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length > 0) {
      out.append(text.substr(0, length));
    } else {
      out += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

std::string wrapped(std::string_view lead, std::string_view text, size_t indent) {
  constexpr size_t kColumns = 100;
  std::string out(lead);
  size_t column = lead.size();
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find(' ', begin), text.size());
    if (end > begin && end < text.size() &&
        ((text[end - 1] >= '0' && text[end - 1] <= '9') || text.substr(0, end).ends_with("(pid")))
      end = std::min(text.find(' ', end + 1), text.size());
    const std::string_view word = text.substr(begin, end - begin);
    const bool breaks = begin > 0 && column + 1 + word.size() > kColumns;
    out += breaks ? "\n" + std::string(indent, ' ') : begin > 0 ? " " : "";
    column = (breaks ? indent : column + (begin > 0 ? 1 : 0)) + word.size();
    out += word;
  }
  return out + "\n";
}

}  // namespace oomcast
