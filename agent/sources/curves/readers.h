// One reader for each format. Each puts the rows of a log into a Table.
#pragma once

#include <istream>

#include "agent/base/error.h"
#include "agent/sources/curves/table.h"

namespace oomcast::curves {

Result<> read_csv(std::string_view text, std::string_view file_name,
                  Table& table);  // also MLflow's
void read_text_log(std::string_view text, Table& table);

Result<> read_json(std::string_view text, Table& table);  // JSON lines, or an array of objects
// Puts the members of a JSON object into the current row, as "NAME.MEMBER".
void put_json_members(std::string_view name, std::string_view object, Table& table);

bool is_mprof(std::string_view text);
Result<> read_mprof(std::string_view text, Table& table);

bool is_prometheus(std::string_view text);
Result<> read_prometheus(std::string_view text, Table& table);

// The binary formats are streamed. A larger record holds images or a graph, and is passed over.
inline constexpr size_t kLargestRecord = size_t{16} << 20;

bool is_wandb(std::string_view start);
Result<> read_wandb(std::istream& file, Table& table);

bool is_tensorboard(std::string_view start);
void read_tensorboard(std::istream& file, Table& table);

}  // namespace oomcast::curves
