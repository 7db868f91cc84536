// W&B's run-ID.wandb: the Record messages of wandb_internal.proto, in LevelDB's log format.
#include <fmt/format.h>
#include <zlib.h>

#include "agent/base/text.h"
#include "agent/sources/curves/protobuf.h"
#include "agent/sources/curves/readers.h"

namespace oomcast::curves {
namespace {

// The file is a series of blocks, of which the first begins with the magic and a version byte. A
// block holds chunks: a CRC-32 of the type and the data, the data's length, the type and the data.
constexpr std::string_view kWandbMagic = ":W&B\xe1\xbe";
constexpr size_t kBlockSize = 32768;
constexpr size_t kChunkHeader = 7;
enum ChunkType : uint8_t { whole_chunk = 1, first_chunk, middle_chunk, last_chunk };

// The numbers of the fields that are read, by message.
namespace wandb_field {
constexpr uint32_t kHistory = 2, kStats = 7, kTelemetry = 11, kRun = 17, kExit = 18;  // Record
constexpr uint32_t kEnvironment = 26;                                                 // Record
constexpr uint32_t kHistoryItem = 1;                           // HistoryRecord
constexpr uint32_t kStatsTime = 2, kStatsItem = 3;             // StatsRecord
constexpr uint32_t kKey = 1, kNestedKey = 2, kValueJson = 16;  // HistoryItem and StatsItem
constexpr uint32_t kSeconds = 1, kNanos = 2;                   // Timestamp
constexpr uint32_t kRunTelemetry = 19, kVersion = 5;           // RunRecord, TelemetryRecord
constexpr uint32_t kExitCode = 1, kNotComplete = 3;            // RunExitRecord
constexpr uint32_t kMemory = 21, kTotal = 1;                   // EnvironmentRecord, MemoryInfo
}  // namespace wandb_field

void put_wandb_item(std::string name, std::string_view item, Table& table) {
  name += bytes_field(item, wandb_field::kKey);
  for_each_field(item, wandb_field::kNestedKey,
                 [&](std::string_view key) { name.append(name.empty() ? "" : ".").append(key); });
  const std::string_view value = bytes_field(item, wandb_field::kValueJson);
  if (value.starts_with('{')) {
    if (!has_substring(value, "\"_type\"")) put_json_members(name, value, table);  // else media
  } else if (!value.starts_with('[')) {
    table.put(name, value.starts_with('"') ? value.substr(1, value.size() - 2) : value);
  }
}

// The columns get the names that W&B's API gives them. `version` is that of the library.
void put_wandb_record(std::string_view record, Table& table, std::string& version) {
  using namespace wandb_field;
  for_each_field(bytes_field(record, kHistory), kHistoryItem,
                 [&](std::string_view item) { put_wandb_item("", item, table); });
  for_each_field(record, kStats, [&](std::string_view stats) {
    const std::string_view time = bytes_field(stats, kStatsTime);
    table.put("_timestamp",
              fmt::format("{}.{:09}", integer_field(time, kSeconds), integer_field(time, kNanos)));
    for_each_field(stats, kStatsItem,
                   [&](std::string_view item) { put_wandb_item("system.", item, table); });
  });
  for (const std::string_view telemetry :
       {bytes_field(record, kTelemetry), bytes_field(bytes_field(record, kRun), kRunTelemetry)})
    for_each_field(telemetry, kVersion, [&](std::string_view text) { version = text; });
  for_each_field(record, kExit, [&](std::string_view exit) {
    table.finished = integer_field(exit, kExitCode) == 0 && integer_field(exit, kNotComplete) == 0;
  });
  const std::string_view memory = bytes_field(bytes_field(record, kEnvironment), kMemory);
  if (const int64_t total = integer_field(memory, kTotal); total > 0)
    table.host_bytes = static_cast<double>(total);
}

void apply_wandb_version(std::string_view text, Table& table) {
  std::vector<int> version;
  for (const std::string_view part : split(text, '.'))
    version.push_back(parse_number<int>(part).value_or(0));
  if (version.empty()) return;
  table.percent_is_of_host = version < std::vector{0, 27};
  if (version >= std::vector{0, 12, 21}) return;
  for (Column& column : table.columns) {
    if (!column.name.starts_with("system.proc.memory.")) continue;
    column.is_passed_over = true;
    column.note =
        "Before version 0.12.21, W&B measured its own helper process, unless that ran as a thread "
        "of the job.";
  }
}

// Joins chunks into records. After damage it goes on with the next block, as W&B's reader does.
class ChunkReader {
 public:
  explicit ChunkReader(Table& table) : table_(table) {}

  void read_block(std::string_view block) {
    while (block.size() >= kChunkHeader) {
      const size_t size = kChunkHeader + number_at<uint16_t>(block, 4);
      const std::string_view checked = block.substr(0, size).substr(kChunkHeader - 1);
      if (size > block.size() || crc32_z(0, reinterpret_cast<const Bytef*>(checked.data()),
                                         checked.size()) != number_at<uint32_t>(block, 0)) {
        is_open_ = false;
        is_broken_ = true;
        return;
      }
      add_chunk(checked[0], checked.substr(1));
      block.remove_prefix(size);
    }
    has_loose_bytes_ = block.find_first_not_of('\0') != std::string_view::npos;
  }

  void finish() {
    apply_wandb_version(version_, table_);
    table_.cut_off = is_open_ || is_broken_ || has_loose_bytes_;
    if (damaged_at_) {
      table_.notes.push_back(fmt::format(
          "The file is damaged, first after record {}. The damaged parts were left out.",
          *damaged_at_));
    }
  }

 private:
  void add_chunk(char type, std::string_view data) {
    // Bad bytes are the file's end, as a killed writer leaves it, unless good ones follow.
    if (std::exchange(is_broken_, false)) damaged_at_ = damaged_at_.value_or(count_);
    if (type == whole_chunk || type == first_chunk) {
      record_.clear();
      is_open_ = true;
    }
    if (!is_open_) return;
    if (record_.size() <= kLargestRecord) record_ += data;
    is_open_ = type == first_chunk || type == middle_chunk;
    if (is_open_ || record_.size() > kLargestRecord) return;
    try {
      put_wandb_record(record_, table_, version_);
      table_.end_row(++count_);
    } catch (const protozero::exception&) {
      table_.drop_row();
      damaged_at_ = damaged_at_.value_or(count_);
    }
  }

  Table& table_;
  std::string record_;
  std::string version_;
  size_t count_ = 0;
  bool is_open_ = false;  // a record has begun and not ended
  bool is_broken_ = false;
  bool has_loose_bytes_ = false;  // too few for a chunk, and not a block's padding
  std::optional<size_t> damaged_at_;
};

}  // namespace

bool is_wandb(std::string_view start) {
  return start.starts_with(kWandbMagic);
}

Result<> read_wandb(std::istream& file, Table& table) {
  table.format = "W&B";
  table.position_name = "record";
  table.time_column = table.column("_timestamp");
  table.is_mixed = true;
  ChunkReader reader(table);
  std::string buffer(kBlockSize, '\0');
  for (bool is_first = true; file.read(buffer.data(), kBlockSize).gcount() > 0; is_first = false) {
    std::string_view block(buffer.data(), static_cast<size_t>(file.gcount()));
    if (is_first) {
      block.remove_prefix(std::min(kWandbMagic.size(), block.size()));
      if (block.empty()) break;
      if (block[0] != 0) {
        return fail(fmt::format("version {} of W&B's format is not known", +uint8_t(block[0])),
                    "export the run's memory chart as CSV, with time on its x-axis");
      }
      block.remove_prefix(1);
    }
    reader.read_block(block);
  }
  reader.finish();
  return {};
}

}  // namespace oomcast::curves
