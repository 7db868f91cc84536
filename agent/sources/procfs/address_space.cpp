#include "agent/sources/procfs/address_space.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

#include "agent/sources/procfs/maps.h"

namespace oomcast {

namespace {

// Bits of a pagemap entry.
constexpr uint64_t kPresent = uint64_t{1} << 63;
constexpr uint64_t kSwapped = uint64_t{1} << 62;
constexpr uint64_t kOfFile = uint64_t{1} << 61;
constexpr uint64_t kExclusive = uint64_t{1} << 56;

// The private mappings that can be written. Without `named`, only those with no file and no name.
std::vector<Extent> private_mappings(std::string_view maps, bool named) {
  std::vector<Extent> mappings;
  for (const MapsEntry& entry : parse_maps(maps)) {
    if (entry.readable && entry.writable && !entry.executable && !entry.shared &&
        (named || entry.path.empty()) && entry.end <= INT64_MAX)
      mappings.push_back({static_cast<int64_t>(entry.begin), static_cast<int64_t>(entry.end)});
  }
  return mappings;
}

// The same for each `number`, and spread evenly over 0 to `range`.
int64_t scatter(int64_t number, int64_t range) {
  return static_cast<int64_t>(std::hash<std::string>()(std::to_string(number)) %
                              static_cast<uint64_t>(range));
}

}  // namespace

std::vector<Extent> parse_anonymous_mappings(std::string_view maps) {
  return private_mappings(maps, false);
}

AddressSpace::AddressSpace(int32_t pid)
    : pid_(pid),
      page_size_(sysconf(_SC_PAGESIZE)),
      pagemap_(open(fmt::format("/proc/{}/pagemap", pid).c_str(), O_RDONLY | O_CLOEXEC)) {}

std::vector<Extent> AddressSpace::anonymous_mappings() const {
  if (!pagemap_) return {};
  return parse_anonymous_mappings(read_file(fmt::format("/proc/{}/maps", pid_)).value_or(""));
}

AddressSpace::Page AddressSpace::page_at(int64_t address) const {
  uint64_t entry = 0;
  constexpr ssize_t kSize = sizeof entry;
  if (pread(pagemap_.get(), &entry, kSize, address / page_size_ * kSize) != kSize)
    return Page::absent;
  if ((entry & (kSwapped | kExclusive)) != 0) return Page::own;
  return (entry & kPresent) != 0 ? Page::shared : Page::absent;
}

uint64_t AddressSpace::present_parts(int64_t begin, int64_t part_bytes) const {
  std::array<uint64_t, 64> entries{};
  constexpr int64_t kEntry = sizeof entries[0];
  const int64_t pages = std::ssize(entries) * part_bytes / page_size_;
  if (pread(pagemap_.get(), entries.data(), static_cast<size_t>(pages * kEntry),
            begin / page_size_ * kEntry) != pages * kEntry)
    return 0;
  const auto parts_in_page = static_cast<size_t>(page_size_ / part_bytes);
  uint64_t bits = 0;
  for (size_t i = 0; i < entries.size(); ++i)
    bits |= (entries[i / parts_in_page] & kPresent) != 0 ? uint64_t{1} << i : 0;
  return bits;
}

// The addresses are cut into equal cells, and a window of each is read. A cell's window depends on
// its address alone, so two estimates differ by what has changed and not by chance.
std::optional<int64_t> AddressSpace::estimate_own_bytes() const {
  constexpr int64_t kMostWindows = 8192;
  constexpr size_t kWindowPages = 32;
  constexpr size_t kLargestMaps = size_t{32} << 20;
  const std::vector<Extent> mappings = private_mappings(
      read_file(fmt::format("/proc/{}/maps", pid_), kLargestMaps).value_or(""), true);
  if (!pagemap_ || mappings.empty()) return std::nullopt;
  int64_t total = 0;
  for (const Extent& mapping : mappings) total += mapping.size();
  const int64_t window = static_cast<int64_t>(kWindowPages) * page_size_;
  const auto windows_in_cell =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(total / window / kMostWindows + 1)));
  const int64_t cell = windows_in_cell * window;

  int64_t own_pages = 0;
  std::array<uint64_t, kWindowPages> entries{};
  constexpr int64_t kEntry = sizeof entries[0];
  for (const Extent& mapping : mappings) {
    for (int64_t number = mapping.begin / cell; number * cell < mapping.end; ++number) {
      const int64_t start = number * cell + scatter(number, windows_in_cell) * window;
      const int64_t first = std::max(start, mapping.begin) / page_size_;
      const int64_t count = std::min(start + window, mapping.end) / page_size_ - first;
      if (count <= 0) continue;
      if (pread(pagemap_.get(), entries.data(), static_cast<size_t>(count * kEntry),
                first * kEntry) != count * kEntry)
        return std::nullopt;
      own_pages += std::count_if(entries.begin(), entries.begin() + count, [](uint64_t entry) {
        return (entry & (kPresent | kOfFile | kExclusive)) == (kPresent | kExclusive);
      });
    }
  }
  return own_pages * windows_in_cell * page_size_;
}

}  // namespace oomcast
