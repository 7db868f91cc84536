// Picks the columns that hold the time, the memory, and the labels of series.
#pragma once

#include <cerrno>

#include "agent/base/error.h"
#include "agent/sources/curves/table.h"

namespace oomcast::curves {

using Indices = std::vector<size_t>;

// The code of an error that says that a log holds no curve, so that another can be tried.
inline constexpr int kNoCurve = ENODATA;

// `wanted` is the flag's value, or empty.
Result<size_t> pick_time_column(const Table& table, std::string_view wanted,
                                const Indices& left_out = {});
Result<size_t> pick_memory_column(const Table& table, std::string_view wanted, size_t time_column,
                                  bool prefer_percent);

// Whether the name says that the column holds a time, and not a count of steps.
bool is_time_column(const Column& column);

// The columns that --column need not name to be read.
Indices memory_columns(const Table& table, size_t time_column);

// The columns that tell whose figure a row has, such as "rank".
Indices label_columns(const Table& table);

std::vector<std::string> names_of(const Table& table, const Indices& indices);

}  // namespace oomcast::curves
