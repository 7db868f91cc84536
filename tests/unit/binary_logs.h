// Frames records as W&B and TensorBoard do, for cases that the samples in tests/data/curves lack.
#pragma once

#include <zlib.h>

#include <bit>
#include <boost/crc.hpp>
#include <string>
#include <vector>

namespace oomcast::curves {

template <typename T>
std::string bytes_of(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

template <typename Records>
std::string wandb_file(const Records& records) {
  constexpr size_t kBlock = 32768, kHeader = 7;
  std::string file(":W&B\xe1\xbe\0", kHeader);
  for (std::string_view rest : records) {
    for (bool is_first = true; is_first || !rest.empty(); is_first = false) {
      if (const size_t left = kBlock - file.size() % kBlock; left < kHeader)
        file.append(left, '\0');
      const std::string_view part = rest.substr(0, kBlock - file.size() % kBlock - kHeader);
      rest.remove_prefix(part.size());
      const char type = is_first ? (rest.empty() ? '\1' : '\2') : (rest.empty() ? '\4' : '\3');
      const std::string checked = type + std::string(part);
      const auto crc = crc32_z(0, reinterpret_cast<const Bytef*>(checked.data()), checked.size());
      file += bytes_of<uint32_t>(crc) + bytes_of<uint16_t>(part.size()) + checked;
    }
  }
  return file;
}

template <typename Records>
std::string event_file(const Records& records) {
  std::string file;
  for (const std::string_view record : records) {
    for (const std::string& part : {bytes_of<uint64_t>(record.size()), std::string(record)}) {
      boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
      crc.process_bytes(part.data(), part.size());
      file += part + bytes_of<uint32_t>(std::rotr<uint32_t>(crc.checksum(), 15) + 0xa282ead8);
    }
  }
  return file;
}

}  // namespace oomcast::curves
