#include "agent/sources/curves/convert.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/sources/curves/columns.h"
#include "agent/sources/curves/meaning.h"
#include "agent/sources/curves/names.h"
#include "agent/sources/curves/series.h"

namespace oomcast::curves {
namespace {

std::string count_rows(size_t count) {
  return fmt::format("{} row{}", count, count == 1 ? "" : "s");
}

class Converter {
 public:
  Converter(const Table& survey, const Options& options, Limit limit, size_t time, size_t value)
      : survey_(survey),
        options_(options),
        limit_(limit),
        time_index_(time),
        value_index_(value),
        meaning_(meaning_of(survey, time, value)) {}

  Result<LoggedCurve> convert(const Reader& read) {
    if (value_.count > kMostRows) {
      return fail(fmt::format("{} has more than {} million rows", quote(value_.name),
                              kMostRows / 1'000'000),
                  "keep every tenth row, or choose a column that is logged less often");
    }
    const auto ready = settle_decimal().and_then([&] { return settle_total(); });
    if (!ready) return tl::unexpected(ready.error());
    choose_series();
    Table table;
    Result<> added;
    size_t rows_after_error = 0;
    table.on_row = [&](size_t position) {
      if (added) return void(added = add(table, position));
      ++rows_after_error;
    };
    if (const auto done = read(table); !done) return tl::unexpected(done.error());
    const bool is_cut_row = survey_.ends_mid_line && rows_after_error == 0 && !series_.empty();
    if (!added && !is_cut_row) return tl::unexpected(added.error());
    if (series_.empty() && !wanted_labels_.empty())
      return fail("no row has the label " + quote(options_.series), "leave out --series");
    if (series_.empty()) {
      return tl::unexpected(
          Error{fmt::format("no row has both {} and {}", quote(time_.name), quote(value_.name)),
                "choose others with --column and --time-column", kNoCurve});
    }
    if (blank_ > 0) note("Left out {} without a time or a value.", count_rows(blank_));
    if (!added || survey_.cut_off)
      note("The last {} is cut off, and was left out.", survey_.position_name);
    origin_.notes.insert(origin_.notes.end(), survey_.notes.begin(), survey_.notes.end());
    return check_order()
        .and_then([&] { return join_series(std::move(series_), is_sum_); })
        .and_then([&](std::vector<CurvePoint>&& points) { return finish(std::move(points)); });
  }

 private:
  template <typename... Values>
  void note(fmt::format_string<Values...> words, Values&&... values) {
    origin_.notes.push_back(fmt::format(words, std::forward<Values>(values)...));
  }

  [[nodiscard]] tl::unexpected<Error> fail_at(size_t position, Error error) const {
    return fail_in(fmt::format("{} {}", survey_.position_name, position), std::move(error));
  }

  // A number that only one decimal mark can read settles it for both columns.
  Result<> settle_decimal() {
    const auto mark = options_.decimal ? options_.decimal
                      : value_.decimal ? value_.decimal
                                       : time_.decimal;
    decimal_ = mark.value_or('.');
    const Column& unsure = value_.ambiguous.empty() ? time_ : value_;
    if (mark || unsure.ambiguous.empty()) return {};
    return fail_at(unsure.ambiguous_at,
                   {quote(unsure.ambiguous) + " may have decimals or thousands",
                    "give --decimal point or --decimal comma"});
  }

  // What the log says that its percentages are of outranks --total.
  Result<> settle_total() {
    if (options_.total) total_ = static_cast<double>(*options_.total);
    if (!total_ && limit_.is_percent) return {};
    if (meaning_.total) {
      if (total_ && std::abs(*total_ / *meaning_.total - 1) < 0.02) return {};
      if (total_) note("That size is from the log, so --total was not used.");
      total_ = meaning_.total;
    } else if (meaning_.may_be_of_cgroup && !options_.unit && !limit_.is_percent &&
               total_ > 1.1 * limit_.amount) {
      return fail(fmt::format("{} is a share of the host's memory, or from W&B 0.27 of the "
                              "cgroup's limit where there is one",
                              quote(value_.name)),
                  "in the second case give that limit as --total, and in the first add --unit "
                  "percent");
    }
    return {};
  }

  void choose_series() {
    labels_ = label_columns(survey_);
    std::erase_if(labels_, [&](size_t i) { return i == time_index_ || i == value_index_; });
    for (const std::string_view part : split(options_.series, ',')) {
      is_sum_ = is_sum_ || trim(part) == "sum";
      is_all_ = is_all_ || trim(part) == "all";
      if (trim(part) != "sum" && trim(part) != "all") wanted_labels_.push_back(trim(part));
    }
  }

  // The row's labels, or nothing if --series asks for others.
  [[nodiscard]] std::optional<std::string> labels_of(const Table& row) const {
    std::vector<std::string> labels;
    for (const size_t i : labels_) {
      if (i >= row.columns.size()) break;
      if (const auto& cell = row.columns[i].cell)
        labels.push_back(row.columns[i].name + "=" + *cell);
    }
    for (const std::string_view wanted : wanted_labels_) {
      const auto matches = [&](std::string_view label) {
        return label == wanted || label.substr(label.find('=') + 1) == wanted;
      };
      if (std::ranges::none_of(labels, matches)) return std::nullopt;
    }
    return is_all_ ? "" : fmt::format("{}", fmt::join(labels, ","));
  }

  Result<> add(const Table& row, size_t position) {
    static const std::optional<std::string> none;
    const auto& value = value_index_ < row.columns.size() ? row.columns[value_index_].cell : none;
    const auto& time = time_index_ < row.columns.size() ? row.columns[time_index_].cell : none;
    const auto labels = value ? labels_of(row) : std::nullopt;
    if (!value && survey_.has_full_rows && !row.cut_off) ++blank_;
    if (!value || !labels) return {};
    if (!time || is_missing(*time) || is_missing(*value)) {
      ++blank_;
      return {};
    }
    if (series_.empty()) {
      if (auto started = start_clock(*time, position); !started) return started;
    }
    const auto seconds = clock_.read(*time);
    if (!seconds) return fail_at(position, seconds.error());
    const auto bytes = bytes_in(*value, position);
    if (!bytes) return tl::unexpected(bytes.error());
    if (series_.size() >= kMostColumns)
      return fail_at(position, {"the rows have too many labels", "give --series all"});
    Series& series = series_[*labels];
    if (series_.size() == 1) series.points.reserve(value_.count);
    series.add({*seconds, *bytes}, position);
    return {};
  }

  Result<> start_clock(const std::string& cell, size_t position) {
    const bool is_counter = names_counter(metric_of(time_.name));
    const auto unit = options_.time_unit || is_counter ? options_.time_unit : time_unit_of(time_);
    const auto clock = Clock::of(cell, time_.first, unit, decimal_);
    if (!clock) return fail_at(position, clock.error());
    clock_ = *clock;
    const bool is_named =
        is_time_column(time_) || time_index_ == survey_.time_column || words_of(time_.name).empty();
    if (unit || is_named || clock_.kind() != Clock::Kind::elapsed) return {};
    return fail(fmt::format("{} is not known to hold a time", quote(time_.name)),
                "give its unit, such as --time-unit s, or the length of a step, such as "
                "--time-unit 2.5s");
  }

  Result<double> bytes_in(const std::string& cell, size_t position) {
    const auto [number, suffix] = split_suffix(cell);
    const auto amount = read_number(number, decimal_);
    const auto unit = suffix.empty() ? unit_ : memory_unit(suffix);
    if (!amount || *amount < 0 || (!suffix.empty() && !unit)) {
      return fail_at(position, {fmt::format("{} in {} is not an amount of memory", quote(cell),
                                            quote(value_.name)),
                                "correct the cell or leave it blank"});
    }
    if (!unit && *amount == 0) return 0.0;
    if (!unit) {
      return fail(
          fmt::format(
              "the unit of column {} is unknown (its value on {} {} is {}){}", quote(value_.name),
              survey_.position_name, position, number,
              survey_.is_mixed && !names_host(value_.name) ? ", and it may be a GPU's memory" : ""),
          "give --unit bytes, KiB, MiB, GiB or percent, or a number of bytes such as 1e6");
    }
    // Without a total, the curve and the limit must both be sizes or both be percentages.
    if (!total_ && limit_.is_percent && unit->bytes) {
      return fail(fmt::format("the limit is a percentage, and {} is a size", quote(value_.name)),
                  "give the limit as a size, or the host's memory with --total SIZE");
    }
    if (!total_ && !limit_.is_percent && !unit->bytes) {
      return fail(
          fmt::format("{} is a percentage", quote(value_.name)),
          "give the memory that it is of with --total SIZE, or a limit such as --limit 95%");
    }
    const double bytes = std::round(*amount * unit->bytes.value_or(bytes_per_percent()));
    if (bytes > 0x1p60)
      return fail_at(position,
                     {quote(cell) + " is more memory than a machine has", "check --unit"});
    origin_.unit = unit->name;
    return bytes;
  }

  [[nodiscard]] double bytes_per_percent() const {
    return total_ ? *total_ / 100 : kBytesPerPercent;
  }

  // Sorting would mix two runs whose clocks overlap. Only unambiguous instants cannot restart.
  Result<> check_order() {
    const bool can_restart =
        clock_.kind() != Clock::Kind::unix_time && clock_.kind() != Clock::Kind::zoned_date;
    std::optional<size_t> step_back;
    for (const auto& [labels, series] : series_) {
      if (can_restart && series.second_run) {
        return fail_at(*series.second_run,
                       {"the time goes back and runs on, as with a second run or a change of clock",
                        "keep one run, sort the rows by time, or give another --time-column"});
      }
      if (!step_back) step_back = series.first_step_back;
    }
    if (step_back && survey_.is_mixed && !survey_.time_column && !clock_.is_absolute() &&
        time_.name != kTimeOfDay) {
      return fail_at(*step_back, {quote(time_.name) + " goes back, so it may be a step's length",
                                  "keep one run, or give another --time-column"});
    }
    if (step_back && options_.in_file_order) {
      return fail_at(*step_back, {"the time goes back, and --each answers in the file's order",
                                  "sort the rows by time, or leave out --each"});
    }
    if (step_back) {
      note("The rows were sorted by time, which first goes back at {} {}.", survey_.position_name,
           *step_back);
    }
    if (is_sum_ && series_.size() > 1) {
      note("This is the sum of {} series. A sum of RSS counts a shared page once for each process.",
           series_.size());
    }
    return {};
  }

  Result<LoggedCurve> finish(std::vector<CurvePoint> points) {
    const double limit = limit_.amount * (limit_.is_percent ? bytes_per_percent() : 1);
    origin_.in_percent = limit_.is_percent && !total_;
    origin_.time_unit = clock_.description();
    const double zero = points.front().seconds >= kEarliestUnixTime ? points.front().seconds : 0;
    if (clock_.is_absolute() && clock_.kind() != Clock::Kind::local_date)
      origin_.began_unix_ns = std::llround(zero * 1e3) * 1'000'000;
    size_t conflicts = 0;
    double peak = 0;
    for (size_t i = 0; i < points.size(); ++i) {
      points[i].seconds = std::round((points[i].seconds - zero) * 1e3) / 1e3;
      if (i > 0 && points[i - 1].seconds == points[i].seconds &&
          points[i - 1].bytes != points[i].bytes)
        ++conflicts;
      peak = std::max(peak, points[i].bytes);
    }
    // The well-known tools keep each process apart.
    const bool is_one = known_metric(value_.name) != nullptr || is_all_ || is_sum_;
    if (const size_t levels = is_one ? 1 : levels_in_turn(points); levels > 1) {
      if (look_like_ranks(points, levels)) {
        return fail(
            fmt::format("the rows take {} levels in turn, like ranks with no label", levels),
            "keep the rows of one, add a column 'rank', or give --series all if every row "
            "is of the same memory");
      }
      note(
          "The rows take {} levels in turn. If they are of several ranks, this answer is for none "
          "of them: keep the rows of one, or add a column 'rank'.",
          levels);
    }
    if (conflicts > 0) {
      note(
          "The time repeats with another value in {}. The forecast uses the first value of each "
          "time; if the file mixes ranks or metrics, keep one.",
          count_rows(conflicts));
    }
    if (points.front().bytes >= limit || peak < limit / 500)
      note("The curve starts over the limit or stays far below it: check --unit and --limit.");
    return LoggedCurve{std::move(origin_), std::llround(limit), std::move(points)};
  }

  const Table& survey_;
  const Options& options_;
  Limit limit_;
  size_t time_index_;
  size_t value_index_;
  Meaning meaning_;
  const Column& time_ = survey_.columns[time_index_];
  const Column& value_ = survey_.columns[value_index_];
  // Of the cells that name none.
  std::optional<MemoryUnit> unit_ = options_.unit ? options_.unit : memory_unit_of(value_);
  CurveOrigin origin_{.format = survey_.format,
                      .column = value_.name,
                      .time_column = time_.name,
                      .finished = survey_.finished,
                      .notes = meaning_.notes};
  std::optional<double> total_;  // the bytes that percentages are of
  char decimal_ = '.';
  Clock clock_;
  Indices labels_;
  std::vector<std::string_view> wanted_labels_;
  bool is_sum_ = false;
  bool is_all_ = false;
  SeriesMap series_;
  size_t blank_ = 0;
};

}  // namespace

Result<LoggedCurve> convert(const Table& survey, const Reader& read, const Options& options,
                            Limit limit) {
  // In a text log, other lines than those with the memory can have a time of a better kind.
  constexpr size_t kMostTimes = 3;
  const bool can_retry = survey.is_mixed && !survey.time_column && options.time_column.empty();
  Result<LoggedCurve> curve;
  for (Indices tried; tried.size() < kMostTimes;) {
    const auto time = pick_time_column(survey, options.time_column, tried);
    if (!time) return tried.empty() ? tl::unexpected(time.error()) : curve;
    const auto value = pick_memory_column(survey, options.column, *time,
                                          limit.is_percent || options.total.has_value());
    if (!value) return tl::unexpected(value.error());
    curve = Converter(survey, options, limit, *time, *value).convert(read);
    if (curve || curve.error().code != kNoCurve || !can_retry) break;
    tried.push_back(*time);
  }
  return curve;
}

}  // namespace oomcast::curves
