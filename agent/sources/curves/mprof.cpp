// The files of `mprof run`: "MEM MIB TIME", each followed by "CHLD ID MIB TIME" for every child.
#include <fmt/format.h>

#include "agent/base/text.h"
#include "agent/sources/curves/readers.h"

namespace oomcast::curves {

bool is_mprof(std::string_view text) {
  const std::string_view line = take_line(text);
  const auto words = split(line.substr(0, 100), ' ');
  return line.starts_with("CMDLINE ") ||
         (words.size() == 3 && words[0] == "MEM" && parse_number<double>(words[1]));
}

Result<> read_mprof(std::string_view text, Table& table) {
  table.format = "mprof";
  table.columns = {{"time"}, {"MEM", "MiB"}};
  if (has_substring(text, "\nCHLD ") || has_substring(text, "\rCHLD ")) {
    table.columns.push_back(
        {"MEM+CHLD", "MiB",
         "The sum of RSS counts a shared page once for each process. If mprof ran with "
         "--include-children, MEM holds the children already: give --column MEM."});
  }
  table.time_column = 0;
  table.memory_column = table.columns.size() - 1;
  size_t position = 0;  // of the row's MEM line
  double sum = 0;
  const auto end_row = [&] {
    if (position == 0) return;
    table.put(2, fmt::format("{:.6f}", sum));
    table.end_row(position);
  };
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    const bool is_child = line.starts_with("CHLD ");
    if (!is_child && !line.starts_with("MEM ")) continue;
    if (!is_child) end_row();
    const std::vector<std::string_view> words = split(line, ' ');
    const auto mib = words.size() == (is_child ? 4U : 3U)
                         ? parse_number<double>(words[words.size() - 2])
                         : std::nullopt;
    if (!mib) {
      table.cut_off = text.empty() && table.ends_mid_line;
      if (table.cut_off) return {};
      return fail(fmt::format("line {}: {} is not a sample of mprof", number, quote(line)),
                  "remove the line");
    }
    sum = (is_child ? sum : 0) + *mib;
    if (is_child) continue;
    position = number;
    table.put(size_t{0}, words[2]);
    table.put(1, words[1]);
  }
  end_row();
  return {};
}

}  // namespace oomcast::curves
