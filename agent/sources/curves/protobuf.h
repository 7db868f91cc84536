// What the readers of the two binary formats share.
#pragma once

#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <string_view>

namespace oomcast::curves {

// Both formats are little-endian, as is every machine that oomcast runs on.
template <typename T>
T number_at(std::string_view bytes, size_t offset) {
  T number{};
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

// Calls `visit` with each field of that number that holds a message, a string or packed numbers.
// Like all of protozero, it throws protozero::exception if the message is malformed.
template <typename Visit>
void for_each_field(std::string_view message, uint32_t number, const Visit& visit) {
  protozero::pbf_reader fields(message.data(), message.size());
  while (fields.next(number, protozero::pbf_wire_type::length_delimited)) {
    const protozero::data_view field = fields.get_view();
    visit(std::string_view(field.data(), field.size()));
  }
}

// The last such field, or nothing.
inline std::string_view bytes_field(std::string_view message, uint32_t number) {
  std::string_view last;
  for_each_field(message, number, [&](std::string_view field) { last = field; });
  return last;
}

// A field that is absent is 0.
inline int64_t integer_field(std::string_view message, uint32_t number) {
  protozero::pbf_reader fields(message.data(), message.size());
  return fields.next(number, protozero::pbf_wire_type::varint) ? fields.get_int64() : 0;
}

}  // namespace oomcast::curves
