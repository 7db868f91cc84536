#include "agent/sources/procfs/maps.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "agent/base/text.h"

namespace oomcast {
namespace {

// Takes a number from the front of `text`, and the `separator` after it unless the text ends there.
template <typename T>
bool take_number(std::string_view& text, T& number, int base, char separator) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, base);
  if (error != std::errc() || (stop != end && *stop != separator)) return false;
  text = {stop == end ? end : stop + 1, end};
  return true;
}

// "7f00-7f80 rw-p 00000000 08:01 42     /a/path"
std::optional<MapsEntry> parse_maps_line(std::string_view line) {
  constexpr size_t kPermissions = 5;  // with their space
  MapsEntry entry;
  if (!take_number(line, entry.begin, 16, '-') || !take_number(line, entry.end, 16, ' ') ||
      entry.end <= entry.begin || line.size() < kPermissions)
    return std::nullopt;
  entry.readable = line[0] == 'r';
  entry.writable = line[1] == 'w';
  entry.executable = line[2] == 'x';
  entry.shared = line[3] == 's';
  line.remove_prefix(kPermissions);
  uint32_t device_major = 0;
  uint32_t device_minor = 0;
  if (!take_number(line, entry.offset, 16, ' ') || !take_number(line, device_major, 16, ':') ||
      !take_number(line, device_minor, 16, ' ') || !take_number(line, entry.inode, 10, ' '))
    return std::nullopt;
  entry.device = makedev(device_major, device_minor);
  entry.path = line.substr(std::min(line.find_first_not_of(' '), line.size()));
  return entry;
}

}  // namespace

std::vector<MapsEntry> parse_maps(std::string_view text) {
  std::vector<MapsEntry> entries;
  for (const std::string_view line : split(text, '\n')) {
    const auto entry = parse_maps_line(line);
    if (entry && (entries.empty() || entry->begin >= entries.back().end)) entries.push_back(*entry);
  }
  return entries;
}

}  // namespace oomcast
