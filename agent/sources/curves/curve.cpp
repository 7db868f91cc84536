// Tells the formats apart by their content, and calls the reader of each.
#include "agent/sources/curves/curve.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/sources/curves/columns.h"
#include "agent/sources/curves/convert.h"
#include "agent/sources/curves/names.h"
#include "agent/sources/curves/readers.h"

namespace oomcast::curves {
namespace {

Result<> read_structured(std::string_view text, std::string_view file_name, Table& table) {
  const std::string_view start = trim(text);
  if (is_mprof(start)) return read_mprof(text, table);
  if (!start.starts_with('{') &&
      !(start.starts_with('[') && trim(start.substr(1)).starts_with('{')))
    return read_csv(text, file_name, table);
  return is_prometheus(text) ? read_prometheus(text, table) : read_json(text, table);
}

// The commas of a text log can pass for separators, so a table is known by its columns.
bool has_named_columns(const Table& table) {
  const auto is_memory = [](const Column& column) {
    return column.count > 0 && is_memory_name(metric_of(column.name));
  };
  return table.memory_column ||
         (pick_time_column(table, "") && std::ranges::any_of(table.columns, is_memory));
}

bool has_column_of_numbers(const Table& table, size_t lines) {
  return std::ranges::any_of(table.columns, [&](const Column& column) {
    const std::string_view number = split_suffix(column.first[0]).first;
    return 2 * column.count >= lines && (read_number(number, '.') || read_number(number, ','));
  });
}

// What is neither a table nor JSON is a text log.
Result<LoggedCurve> parse_text(std::string_view text, std::string_view file_name,
                               const Options& options, Limit limit) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text = text.substr(0, text.find_last_not_of('\0') + 1);  // a crash can leave NUL bytes
  if (trim(text).empty()) return tl::unexpected(Error{"it is empty", "", kNoCurve});
  // Counting the lines refuses a long file at once. In a JSON array they are not rows.
  const auto lines = static_cast<size_t>(std::ranges::count(trim(text), '\n'));
  if (lines > kMostRows && !(trim(text).starts_with('[') && trim(text).ends_with(']')) &&
      !is_prometheus(text)) {
    return fail(fmt::format("it has more than {} million rows", kMostRows / 1'000'000),
                "keep every tenth row, or the last part of the log");
  }
  const bool ends_mid_line = !text.ends_with('\n') && !text.ends_with('\r');
  const Reader as_table = [&](Table& table) {
    table.ends_mid_line = ends_mid_line;
    return read_structured(text, file_name, table);
  };
  Table table;
  auto curve = as_table(table).and_then([&] { return convert(table, as_table, options, limit); });
  if (curve || has_named_columns(table)) return curve;

  const Reader as_log = [&](Table& rows) -> Result<> {
    rows.ends_mid_line = ends_mid_line;
    read_text_log(text, rows);
    return {};
  };
  Table log;
  auto from_log = as_log(log).and_then([&] { return convert(log, as_log, options, limit); });
  if (from_log || from_log.error().code != kNoCurve) return from_log;
  if (table.format == "CSV" ? has_column_of_numbers(table, lines) : !table.format.empty())
    return curve;
  if (!options.column.empty() || !memory_columns(log, log.columns.size()).empty()) return from_log;
  return tl::unexpected(
      Error{"no row holds both a time and a figure for memory",
            "give a log with lines like '2026-03-01 10:00:30 RAM: 3.2 GB', a table with the header "
            "seconds,bytes, or another format that `oomcast forecast --help` lists",
            kNoCurve});
}

}  // namespace

Result<Limit> parse_limit(std::string_view text) {
  const auto [number, suffix] = split_suffix(trim(text));
  if (suffix == "%") {
    const double percent = parse_number<double>(number).value_or(0);
    if (percent >= 0.01 && percent <= 100) return Limit{percent, true};
    return fail(quote(text) + " is not a usable percentage", "choose from 0.01% to 100%");
  }
  const auto bytes = parse_size(text);
  if (!bytes) return tl::unexpected(bytes.error());
  if (*bytes == 0) return fail("the limit is 0", "give the job's memory limit, such as 64G");
  return Limit{static_cast<double>(*bytes)};
}

Result<LoggedCurve> parse_curve(std::istream& log, std::string_view file_name,
                                const Options& options) {
  if (!options.limit) {
    return fail("a logged curve needs the job's memory limit",
                "give --limit, such as --limit 64G, or --limit 95% for a curve in percent");
  }
  const Limit limit = *options.limit;
  const auto size = static_cast<size_t>(std::max<std::streamoff>(log.seekg(0, log.end).tellg(), 0));
  const auto rewound = [&]() -> std::istream& { return log.clear(), log.seekg(0); };
  const auto first_bytes = [&](size_t count) {
    std::string bytes(count, '\0');
    bytes.resize(rewound().read(bytes.data(), static_cast<std::streamsize>(count)).gcount());
    return bytes;
  };
  const auto check_read = [&] {
    return log.bad() ? fail_errno("cannot read it", EIO) : Result<>();
  };
  const std::string start = first_bytes(256);
  if (is_wandb(start) || is_tensorboard(start)) {
    const Reader read = [&](Table& table) {
      if (is_wandb(start)) return read_wandb(rewound(), table).and_then(check_read);
      read_tensorboard(rewound(), table);
      return check_read();
    };
    Table table;
    return read(table).and_then([&]() -> Result<LoggedCurve> {
      if (table.columns.size() > 1) return convert(table, read, options, limit);
      return tl::unexpected(
          Error{"the run had logged no figure when this file ends", "", kNoCurve});
    });
  }
  if (size > kLargestInMemory) {
    return fail("it is larger than " + format_bytes(kLargestInMemory),
                "keep only the time and memory columns, or fewer rows");
  }
  if (has_substring(start, {"\0", 1})) {
    return tl::unexpected(
        Error{"it is neither UTF-8 text, a .wandb file nor a TensorBoard event file",
              "unpack it or save it as CSV in UTF-8; for a recording, use `oomcast replay`, or "
              "`oomcast report` without --limit",
              kNoCurve});
  }
  const std::string text = first_bytes(size);
  return check_read().and_then([&] { return parse_text(text, file_name, options, limit); });
}

}  // namespace oomcast::curves
