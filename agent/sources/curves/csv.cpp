// Delimited text: plain CSV, the exports of W&B and Grafana, Ray's progress.csv and MLflow's metric
// files.
#include <csv.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "agent/base/text.h"

#include "agent/sources/curves/numbers.h"
#include "agent/sources/curves/readers.h"
#include "agent/sources/curves/times.h"

namespace oomcast::curves {
namespace {

// The header and the first row of figures are looked for in this many records.
constexpr size_t kHeadRecords = 200;

struct Record {
  size_t line = 0;  // where it starts
  std::vector<std::string> cells;
};

// libcsv is given one line at a time, so that each record's line is known.
class RecordReader {
 public:
  RecordReader(std::string_view text, char separator) : rest_(text), separator_(separator) {
    csv_init(&parser_, 0);
    csv_set_delim(&parser_, static_cast<unsigned char>(separator));
    csv_set_blk_size(&parser_, size_t{1} << 20);
  }
  RecordReader(const RecordReader&) = delete;
  RecordReader& operator=(const RecordReader&) = delete;
  ~RecordReader() { csv_free(&parser_); }

  // The next record that is not blank, without its trailing empty cells. Null at the end.
  const Record* next() {
    record_.cells.clear();
    while (!rest_.empty()) {
      ++line_;
      if (!open_) record_.line = line_;
      const std::string_view before = rest_;
      take_line(rest_);
      feed(before.substr(0, before.size() - rest_.size()));
      if (rest_.empty()) feed("\n");
      while (!open_ && !record_.cells.empty() && record_.cells.back().empty())
        record_.cells.pop_back();
      if (!open_ && !record_.cells.empty()) return &record_;
    }
    return nullptr;
  }

  [[nodiscard]] bool at_end() const { return rest_.empty(); }

  // After the last record: the line of a quote that nothing closes.
  [[nodiscard]] std::optional<size_t> unclosed_quote() const {
    return open_ ? std::optional(record_.line) : std::nullopt;
  }
  [[nodiscard]] size_t line() const { return line_; }

 private:
  void feed(std::string_view bytes) {
    const auto on_cell = [](void* cell, size_t size, void* self) {
      auto& reader = *static_cast<RecordReader*>(self);
      const bool is_padding = size == 0 && reader.separator_ == ' ';
      if (!is_padding && reader.record_.cells.size() < kMostColumns)
        reader.record_.cells.emplace_back(trim({static_cast<const char*>(cell), size}));
    };
    const auto on_end = [](int, void* self) { static_cast<RecordReader*>(self)->open_ = false; };
    open_ = open_ || !trim(bytes).empty();
    csv_parse(&parser_, bytes.data(), bytes.size(), on_cell, on_end, this);
  }

  csv_parser parser_{};
  std::string_view rest_;
  char separator_;
  size_t line_ = 0;
  bool open_ = false;  // a record has begun and not ended
  Record record_;
};

// A number, a size or a time, as opposed to a name.
bool is_figure(std::string_view cell) {
  constexpr long kMostLetters = 5;  // "bytes"
  const size_t digit = cell.find_first_not_of("+-.");
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0; };
  return digit <= 1 && std::isdigit(static_cast<unsigned char>(cell[digit])) != 0 &&
         std::ranges::count_if(cell, is_letter) <= kMostLetters;
}

std::string unit_of_cell(const std::string& cell) {
  return cell.starts_with('(') || cell.starts_with('[') ? cell.substr(1, cell.size() - 2) : cell;
}

// "s,MiB". "seconds,bytes" is taken for the header, since a title may stand above it.
bool is_units_row(const Record& record) {
  return std::ranges::all_of(record.cells, [](const std::string& cell) {
    const std::string unit = unit_of_cell(cell);
    return lower_case(cell) != "seconds" &&
           (is_missing(unit) || memory_unit(unit) || time_unit(unit));
  });
}

struct Layout {
  char separator = ',';
  std::optional<Record> header;
  std::vector<std::string> units;  // from a row below the header
  size_t first_line = 0;           // of the data
  Record first_figures;            // the first record with two figures
};

// The data starts at the first record with two figures. The header is the last record before it
// that has two cells or more and no figure.
std::optional<Layout> find_layout(std::string_view text, char separator) {
  Layout layout{.separator = separator};
  RecordReader reader(text, separator);
  for (size_t i = 0; i < kHeadRecords; ++i) {
    const Record* record = reader.next();
    if (record == nullptr) break;
    const auto figures = std::ranges::count_if(record->cells, is_figure);
    if (figures >= 2) {
      if (!layout.header) layout.first_line = record->line;
      layout.first_figures = *record;
      return layout;
    }
    if (figures > 0 || record->cells.size() < 2) continue;
    const bool units =
        layout.header && record->line == layout.header->line + 1 && is_units_row(*record);
    layout.units = units ? record->cells : std::vector<std::string>();
    if (!units) layout.header = *record;
    layout.first_line = reader.line() + 1;
  }
  return std::nullopt;
}

// Spaces and bars also split the lines of a text log, whose cells mix names and figures.
bool is_prose(const Layout& layout) {
  const std::vector<std::string>& cells = layout.first_figures.cells;
  const auto is_name = [&](const std::string& cell) {
    if (!layout.header) return !is_figure(cell) && !is_missing(cell);
    return cell.ends_with(':') || cell.ends_with(',') || has_substring(cell, "=");
  };
  return (layout.separator == ' ' || layout.separator == '|') &&
         std::ranges::any_of(cells, is_name);
}

// The first separator that gives a header, else the first that gives data.
std::optional<Layout> find_layout(std::string_view text) {
  std::optional<Layout> headerless;
  for (const char separator : {'\t', ';', ',', '|', ' '}) {
    auto layout = find_layout(text, separator);
    if (!layout || is_prose(*layout)) continue;
    if (layout->header) return layout;
    if (!headerless) headerless = std::move(layout);
  }
  return headerless;
}

Result<> read_rows(std::string_view text, const Layout& layout, Table& table) {
  RecordReader reader(text, layout.separator);
  while (const Record* record = reader.next()) {
    const std::vector<std::string>& cells = record->cells;
    const bool is_remark = cells[0].starts_with('#') && !is_missing(cells[0]) &&
                           !cells[0].ends_with('!');  // "#DIV/0!" is a cell
    if (record->line < layout.first_line || is_remark) continue;
    if (layout.header && cells == layout.header->cells) continue;  // a resumed job repeats it
    if (layout.header && cells.size() > table.columns.size()) {
      return fail(
          fmt::format("line {} has {} cells, and the header on line {} has {}", record->line,
                      cells.size(), layout.header->line, table.columns.size()),
          "give a table whose header names every column, with quotes around cells that "
          "hold the separator");
    }
    // The last cell of a short last line may have lost digits.
    table.cut_off =
        reader.at_end() && table.ends_mid_line && cells.size() < layout.first_figures.cells.size();
    for (size_t i = 0; i < cells.size() - (table.cut_off ? 1 : 0); ++i) table.put(i, cells[i]);
    table.end_row(record->line);
  }
  if (const auto line = reader.unclosed_quote()) {
    if (*line != reader.line())
      return fail(fmt::format("line {} opens a quote that is never closed", *line), "close it");
    table.cut_off = true;
  }
  return {};
}

void name_columns(Table& table, const Record& header, const Layout& layout) {
  bool is_in_labels = false;  // {a="1",b="2"} without quotes around it is one name
  for (const std::string& cell : header.cells) {
    if (is_in_labels) {
      table.columns.back().name += layout.separator + cell;
    } else {
      const size_t i = table.columns.size();
      table.columns.push_back({cell, i < layout.units.size() ? unit_of_cell(layout.units[i]) : ""});
    }
    const size_t brace = cell.find_last_of("{}");
    if (brace != std::string::npos) is_in_labels = cell[brace] == '{';
  }
}

// MLflow writes "MILLISECONDS VALUE STEP" into a file that is named after the metric.
bool is_mlflow(const Layout& layout) {
  constexpr size_t kMillisecondDigits = 13;
  return layout.separator == ' ' && layout.first_figures.cells[0].size() == kMillisecondDigits &&
         parse_number<int64_t>(layout.first_figures.cells[0]);
}

}  // namespace

Result<> read_csv(std::string_view text, std::string_view file_name, Table& table) {
  const auto layout = find_layout(text);
  if (!layout) return fail("no row has two figures");
  table.format = "CSV";
  table.has_full_rows = true;
  if (layout->separator == ';') table.usual_decimal.reset();
  if (layout->header) {
    name_columns(table, *layout->header, *layout);
  } else if (is_mlflow(*layout)) {
    table.format = "MLflow metric";
    table.columns = {{"timestamp"}, {std::string(file_name)}};
    table.time_column = 0;
    table.memory_column = 1;
  } else {
    for (size_t i = 1; i <= layout->first_figures.cells.size(); ++i)
      table.column(std::to_string(i));
    table.time_column = 0;
  }
  return read_rows(text, *layout, table);
}

}  // namespace oomcast::curves
