// Reads of another process's memory. Addresses come from a heap that changes while it is read, so
// each is checked against the process's mappings, and a read that fails gives zero.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace oomcast::heap {

using Address = uint64_t;

inline constexpr Address kWord = 8;
inline constexpr size_t kPageBytes = 4096;  // the unit of reading, whatever the kernel's page size
inline constexpr size_t kPageWords = kPageBytes / kWord;
inline constexpr size_t kBlockPages = 64;  // the unit of asking which pages are resident
inline constexpr Address kBlockBytes = kBlockPages * kPageBytes;

using PageWords = std::array<Address, kPageWords>;

inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

struct Region {
  enum class Kind : uint8_t {
    anonymous,
    interpreter,  // a program's file, libpython, or a module of the standard library
    extension,    // any other shared library
    shared,       // shared memory, which is never read
    other,        // data files and devices, which are never read
  };

  Address begin = 0;
  Address end = 0;
  Kind kind = Kind::other;
  bool writable = false;
  bool executable = false;
  // "libc.so.6", or from its package on for a Python package's, as in "PIL/_imaging.so"; "[heap]".
  std::string file;
};

// From /proc/PID/maps, in the order of their addresses.
std::vector<Region> parse_regions(std::string_view maps);

struct MemoryAccess {
  std::vector<Region> regions;
  std::function<bool(Address, std::span<char, kPageBytes>)> read_page;
  std::function<uint64_t(Address block)> resident_pages;  // a bit for each
};

class Memory {
 public:
  // After `most_reads` reads of a page, every further page counts as unreadable.
  Memory(MemoryAccess access, size_t most_reads);

  // `address` must be aligned for T.
  template <typename T = Address>
  T get(Address address) {
    T value{};
    if (address % sizeof(T) != 0) return value;
    if (const char* page = page_of(address))
      std::memcpy(&value, page + address % kPageBytes, sizeof(T));
    return value;
  }

  std::string bytes(Address address, size_t count);
  std::string c_string(Address address, size_t longest = 128);
  PageWords words_of(Address page);

  [[nodiscard]] const std::vector<Region>& regions() const { return access_.regions; }
  // Null outside all mappings.
  [[nodiscard]] const Region* region_at(Address address) const;
  [[nodiscard]] Region::Kind kind_at(Address address) const {
    const Region* region = region_at(address);
    return region != nullptr ? region->kind : Region::Kind::other;
  }

  [[nodiscard]] uint64_t resident_pages(Address block) const {
    return access_.resident_pages(block);
  }
  [[nodiscard]] bool is_resident(Address address) const {
    const Address offset = address % kBlockBytes;
    return (resident_pages(address - offset) >> offset / kPageBytes & 1) != 0;
  }

  // From a sample of the range's pages, between 0 and 1.
  double resident_share(Address begin, uint64_t size);

  // Each page is read anew when it is next needed.
  void forget_pages() { slots_.assign(kCachedPages, {}); }

  [[nodiscard]] bool is_exhausted() const { return reads_left_ == 0; }
  void allow_reads(size_t count) { reads_left_ = count; }

 private:
  static constexpr size_t kCachedPages = 1024;
  using Page = std::array<char, kPageBytes>;

  struct Slot {
    Address page = 0;
    bool readable = false;
  };

  const char* page_of(Address address) {
    const Address page = address / kPageBytes;
    const size_t index = page % kCachedPages;
    if (slots_[index].page != page) load(page, index);
    return slots_[index].readable ? (*pages_)[index].data() : nullptr;
  }
  void load(Address page, size_t index);

  MemoryAccess access_;
  size_t reads_left_;
  std::vector<Slot> slots_;
  std::unique_ptr<std::array<Page, kCachedPages>> pages_;
};

}  // namespace oomcast::heap
