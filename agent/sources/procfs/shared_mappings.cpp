#include "agent/sources/procfs/shared_mappings.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <charconv>

#include "agent/base/text.h"
#include "agent/sources/procfs/maps.h"

namespace oomcast {
namespace {

// mountinfo writes a space, tab, newline or backslash as a backslash and three octal digits.
std::string unescaped(std::string_view path) {
  std::string text;
  for (size_t i = 0; i < path.size(); ++i) {
    uint8_t code = 0;
    const char* digits = path.data() + i + 1;
    const bool is_escape = path[i] == '\\' && i + 3 < path.size() &&
                           std::from_chars(digits, digits + 3, code, 8).ptr == digits + 3;
    text += is_escape ? static_cast<char>(code) : path[i];
    if (is_escape) i += 3;
  }
  return text;
}

}  // namespace

bool is_tensor_file(std::string_view name) {
  constexpr std::string_view kPrefix = "torch_";
  return name.size() > kPrefix.size() && name.starts_with(kPrefix) &&
         name.find_first_not_of("0123456789_", kPrefix.size()) == std::string_view::npos;
}

SharedMappings parse_shared_mappings(std::string_view maps) {
  constexpr uint64_t kLargest = uint64_t{1} << 44;  // so that no sum overflows
  SharedMappings mappings;
  for (const MapsEntry& entry : parse_maps(maps)) {
    if (!entry.shared || entry.size() > kLargest) continue;
    const std::string_view path = entry.path.substr(0, entry.path.rfind(" (deleted)"));
    mappings.gpu = mappings.gpu || path.starts_with("/dev/nvidia") || path == "/dev/kfd" ||
                   path.starts_with("/dev/dri/") || path.starts_with("/dev/accel");
    const bool is_anonymous = path == "/dev/zero" || path.starts_with("[anon_shmem:");
    auto& kind = is_anonymous                                       ? mappings.anonymous
                 : is_tensor_file(path.substr(path.rfind('/') + 1)) ? mappings.tensors
                                                                    : mappings.others;
    kind[{entry.device, entry.inode}] += static_cast<int64_t>(entry.size());
  }
  return mappings;
}

std::vector<TmpfsMount> parse_tmpfs_mounts(std::string_view mountinfo) {
  std::vector<TmpfsMount> mounts;
  for (const std::string_view line : split(mountinfo, '\n')) {
    if (!has_substring(line, " - tmpfs ")) continue;
    const auto words = split(line, ' ');
    if (words.size() < 6 || !words[5].starts_with("rw")) continue;
    const auto device = split(words[2], ':');
    if (device.size() != 2) continue;
    const auto high = parse_number<uint32_t>(device[0]);
    const auto low = parse_number<uint32_t>(device[1]);
    if (high && low) mounts.push_back({makedev(*high, *low), unescaped(words[4])});
  }
  return mounts;
}

}  // namespace oomcast
