#include "agent/sources/curves/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "agent/base/text.h"
#include "agent/sources/curves/numbers.h"

namespace oomcast::curves {

size_t Table::column(std::string_view name) {
  key_ = name;
  if (const auto found = indices_.find(key_); found != indices_.end()) return found->second;
  if (columns.size() >= kMostColumns) return columns.size();
  columns.push_back({key_});
  return indices_[key_] = columns.size() - 1;
}

void Table::put(size_t index, std::string_view text) {
  if (index >= columns.size() || columns[index].cell) return;
  columns[index].cell = text;
  filled_.push_back(index);
}

void Table::end_row(size_t position) {
  if (on_row) {
    on_row(position);
    return drop_row();
  }
  for (const size_t index : filled_) {
    Column& filled = columns[index];
    const std::string cell = std::exchange(filled.cell, {}).value_or("");
    if (is_missing(cell)) continue;
    if (filled.count < filled.first.size()) filled.first[filled.count] = cell;
    ++filled.count;
    const std::string_view number = split_suffix(cell).first;
    filled.peak = std::max(filled.peak, parse_number<double>(number).value_or(0));
    if (filled.decimal || (filled.decimal = decimal_mark_of(number))) continue;
    if (filled.ambiguous.empty() && is_ambiguous(number) &&
        usual_decimal != number[number.find_first_of(".,")]) {
      filled.ambiguous = number;
      filled.ambiguous_at = position;
    }
  }
  filled_.clear();
}

void Table::drop_row() {
  for (const size_t index : filled_) columns[index].cell.reset();
  filled_.clear();
}

std::string_view take_line(std::string_view& text) {
  size_t end = 0;
  while (end < text.size() && text[end] != '\n' && text[end] != '\r') ++end;
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end);
  if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  return trim(line);
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 200;
  return fmt::format("'{}{}'", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

std::string quote_list(const std::vector<std::string>& names, size_t most) {
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) shown.push_back(quote(names[i]));
  if (names.size() > most) shown.push_back(fmt::format("and {} more", names.size() - most));
  return fmt::format("{}", fmt::join(shown, ", "));
}

}  // namespace oomcast::curves
