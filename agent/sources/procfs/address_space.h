// Another process's anonymous mappings, and which of their pages hold memory. /proc/PID/maps and
// pagemap need no right to attach, so Yama allows them. Each read waits for the target's mmap lock.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "agent/base/file.h"

namespace oomcast {

// A range of addresses.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] int64_t size() const { return end - begin; }
  [[nodiscard]] bool holds(const Extent& other) const {
    return begin <= other.begin && other.end <= end;
  }
  bool operator==(const Extent&) const = default;
};

// The private, writable mappings that have no file and no name, in the order of their addresses.
// The brk heap and the main stack have names.
std::vector<Extent> parse_anonymous_mappings(std::string_view maps);

class AddressSpace {
 public:
  // `shared` is the zero page, which a read maps, or a page that a fork shares. pagemap tells them
  // apart for CAP_SYS_ADMIN only. A swapped page is `own`.
  enum class Page : uint8_t { absent, shared, own };

  explicit AddressSpace(int32_t pid);

  // A process that is gone, or is not ours to read, has no mappings and no pages.
  [[nodiscard]] std::vector<Extent> anonymous_mappings() const;
  [[nodiscard]] Page page_at(int64_t address) const;
  // A bit for each of the 64 parts from `begin` on, set if it is in RAM. No part may span two
  // pages.
  [[nodiscard]] uint64_t present_parts(int64_t begin, int64_t part_bytes) const;

  // The anonymous memory that no other process maps, from a sample of its pages. It takes the same
  // time at any size.
  // It misses a run of copies much shorter than the gap between two samples: 32 MiB of 200 GiB.
  [[nodiscard]] std::optional<int64_t> estimate_own_bytes() const;

  [[nodiscard]] int64_t page_size() const { return page_size_; }

 private:
  int32_t pid_;
  int64_t page_size_;
  Fd pagemap_;
};

}  // namespace oomcast
