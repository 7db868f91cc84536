// The table that the reader of every format fills. It holds one row at a time, so a log is read
// twice: once to learn its columns, and once to convert two of them.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace oomcast::curves {

inline constexpr size_t kMostRows = 5'000'000;
inline constexpr size_t kMostColumns = 100'000;

struct Column {
  std::string name;             // as --column takes it
  std::string unit;             // from the format, for a name that has none
  std::string note;             // for the user, if this column is read
  bool is_passed_over = false;  // it is read only if --column names it

  std::optional<std::string> cell;  // of the current row

  // Of the cells so far that are not blank, NaN or the like:
  size_t count = 0;
  std::array<std::string, 2> first;
  double peak = 0;
  std::optional<char> decimal;  // the first decimal mark that a number proves
  // The first number, such as "1,234", that either mark can read and that lacks the usual one.
  std::string ambiguous;
  size_t ambiguous_at = 0;
};

class Table {
 public:
  std::string format;
  std::string_view position_name = "line";
  std::vector<Column> columns;
  std::optional<size_t> time_column;  // where the format has one, whatever its name
  std::optional<size_t> memory_column;
  // The columns are whatever a job logged, so only its name shows that one is the host's memory.
  bool is_mixed = false;
  bool has_full_rows = false;  // a row without a cell is worth a note
  // How "1.234" is read where no other number settles it. Empty if that is ambiguous.
  std::optional<char> usual_decimal = '.';
  std::optional<double> host_bytes;
  bool percent_is_of_host = false;  // the writer is known to ignore cgroups
  bool finished = false;            // the log says that the job ended well
  bool ends_mid_line = false;       // the last row may be incomplete
  bool cut_off = false;             // an incomplete last row was left out
  std::vector<std::string> notes;

  // Gets each row in the second reading. Without it, the rows are counted in `columns`.
  std::function<void(size_t position)> on_row;  // positions count from 1, in `position_name`

  // The column of that name, which is added if it is new. Past kMostColumns, `put` ignores it.
  size_t column(std::string_view name);

  // Sets a cell of the current row, unless it is set already.
  void put(size_t index, std::string_view text);
  void put(std::string_view name, std::string_view text) { put(column(name), text); }

  void end_row(size_t position);
  void drop_row();

 private:
  std::unordered_map<std::string, size_t> indices_;
  std::string key_;  // kept to spare an allocation for each cell
  std::vector<size_t> filled_;
};

// Removes the first line from `text`, and returns it trimmed. A line ends with LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

// Text from the file for a message: in quotes, and shortened.
std::string quote(std::string_view text);

// The first few of `names`, each quoted.
std::string quote_list(const std::vector<std::string>& names, size_t most = 20);

}  // namespace oomcast::curves
