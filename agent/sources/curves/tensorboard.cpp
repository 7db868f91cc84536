// TensorBoard's events.out.tfevents.*: the Event messages of event.proto, in the TFRecord format.
#include <fmt/format.h>

#include <bit>
#include <boost/crc.hpp>

#include "agent/sources/curves/protobuf.h"
#include "agent/sources/curves/readers.h"

namespace oomcast::curves {
namespace {

using protozero::pbf_wire_type;

// A record is its length in 8 bytes, a checksum of those, the data and a checksum of that.
constexpr size_t kRecordHeader = 12;

// The numbers of the fields that are read, by message.
namespace event_field {
constexpr uint32_t kWallTime = 1, kSummary = 5;                         // Event
constexpr uint32_t kValue = 1;                                          // Summary
constexpr uint32_t kTag = 1, kSimpleValue = 2, kTensor = 8;             // Summary.Value
constexpr uint32_t kType = 1, kContent = 4, kFloats = 5, kDoubles = 6;  // TensorProto
}  // namespace event_field

// Whether `bytes` end with the masked CRC-32C of the rest.
bool ends_with_checksum(std::string_view bytes) {
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size() - 4);
  return std::rotr(static_cast<uint32_t>(crc.checksum()), 15) + 0xa282ead8 ==
         number_at<uint32_t>(bytes, bytes.size() - 4);
}

// The number in a tensor that holds one. TensorFlow 2 writes each scalar like that.
std::optional<double> scalar_in(std::string_view tensor) {
  using namespace event_field;
  constexpr int64_t kFloat = 1, kDouble = 2;
  const int64_t type = integer_field(tensor, kType);
  std::string_view data = bytes_field(tensor, kContent);
  if (data.empty()) data = bytes_field(tensor, type == kFloat ? kFloats : kDoubles);
  if (type == kFloat && data.size() == sizeof(float)) return number_at<float>(data, 0);
  if (type == kDouble && data.size() == sizeof(double)) return number_at<double>(data, 0);
  return std::nullopt;
}

void put_event(std::string_view event, Table& table) {
  using namespace event_field;
  protozero::pbf_reader time(event.data(), event.size());
  if (time.next(kWallTime, pbf_wire_type::fixed64))
    table.put("wall_time", fmt::to_string(time.get_double()));
  for_each_field(bytes_field(event, kSummary), kValue, [&](std::string_view value) {
    protozero::pbf_reader simple(value.data(), value.size());
    const std::optional<double> scalar = simple.next(kSimpleValue, pbf_wire_type::fixed32)
                                             ? simple.get_float()
                                             : scalar_in(bytes_field(value, kTensor));
    if (scalar) table.put(bytes_field(value, kTag), fmt::to_string(*scalar));
  });
}

}  // namespace

bool is_tensorboard(std::string_view start) {
  return start.size() >= kRecordHeader && ends_with_checksum(start.substr(0, kRecordHeader));
}

void read_tensorboard(std::istream& file, Table& table) {
  table.format = "TensorBoard";
  table.position_name = "record";
  table.time_column = table.column("wall_time");
  table.is_mixed = true;
  std::string bytes;
  const auto read = [&](size_t size) {
    bytes.resize(size);
    return file.read(bytes.data(), static_cast<std::streamsize>(size)).good();
  };
  for (size_t count = 0; file.peek() != EOF; ++count) {
    table.cut_off = true;
    if (!read(kRecordHeader) || bytes.find_first_not_of('\0') == std::string::npos) return;
    const auto size = number_at<uint64_t>(bytes, 0);
    bool is_sound = ends_with_checksum(bytes) && size < uint64_t{1} << 40;
    if (is_sound && size > kLargestRecord) {
      if (!file.ignore(static_cast<std::streamsize>(size + 3)) || file.get() == EOF) return;
    } else if (is_sound) {
      if (!read(size + 4)) return;
      try {
        is_sound = ends_with_checksum(bytes);
        if (is_sound) put_event(std::string_view(bytes).substr(0, size), table);
      } catch (const protozero::exception&) {
        is_sound = false;
      }
    }
    table.cut_off = false;
    if (!is_sound) {
      table.notes.push_back(
          fmt::format("The file is damaged after record {}. The rest was left out.", count));
      return;
    }
    table.end_row(count + 1);
  }
}

}  // namespace oomcast::curves
