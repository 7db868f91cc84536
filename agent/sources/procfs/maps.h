// The parser of /proc/PID/maps.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace oomcast {

// One line. Its texts point into the text that was parsed.
struct MapsEntry {
  uint64_t begin = 0;
  uint64_t end = 0;
  bool readable = false;
  bool writable = false;
  bool executable = false;
  bool shared = false;
  uint64_t offset = 0;  // into the file
  uint64_t device = 0;
  uint64_t inode = 0;
  // A path, which may have spaces and end in " (deleted)"; a name such as "[heap]"; or nothing.
  std::string_view path;

  [[nodiscard]] uint64_t size() const { return end - begin; }
  [[nodiscard]] std::string_view file_name() const { return path.substr(path.rfind('/') + 1); }
};

// In the order of their addresses. The file is read in pieces while the process changes it, so a
// line that is malformed, or that overlaps the one before it, is left out.
std::vector<MapsEntry> parse_maps(std::string_view text);

}  // namespace oomcast
