#include "agent/sources/python/native/thread_variables.h"

#include <elf.h>

#include <algorithm>
#include <set>

namespace oomcast::heap {
namespace {

// A thread's control block starts with its own address and its table of blocks, and is in one of
// two lists whose heads are among the loader's variables.
std::set<Address> thread_controls(Memory& memory) {
  constexpr Address kLinkAt = 704;
  constexpr Address kMostData = 16 << 10;
  constexpr size_t kMostThreads = 256;
  std::set<Address> threads;
  for (const Region& region : memory.regions()) {
    if (!region.writable || !region.file.starts_with("ld-")) continue;
    for (Address at = region.begin; at < std::min(region.end, region.begin + kMostData);
         at += kWord) {
      Address thread = memory.get(at) - kLinkAt;
      while (memory.kind_at(thread) == Region::Kind::anonymous && memory.get(thread) == thread &&
             threads.size() < kMostThreads && threads.insert(thread).second)
        thread = memory.get(thread + kLinkAt) - kLinkAt;
    }
  }
  return threads;
}

// By the size of the chunk that malloc gives for their variables.
std::multimap<uint64_t, std::string_view> libraries_with_variables(Memory& memory) {
  constexpr uint16_t kMostSegments = 32;
  std::multimap<uint64_t, std::string_view> files;
  std::set<std::string_view> seen;
  for (const Region& region : memory.regions()) {
    if (region.kind != Region::Kind::extension || !seen.insert(region.file).second) continue;
    const Address segments =
        region.begin + memory.get(region.begin + offsetof(Elf64_Ehdr, e_phoff));
    const auto count = memory.get<uint16_t>(region.begin + offsetof(Elf64_Ehdr, e_phnum));
    for (uint16_t i = 0; i < std::min(count, kMostSegments); ++i) {
      const Address segment = segments + i * sizeof(Elf64_Phdr);
      if (memory.get<uint32_t>(segment) != PT_TLS) continue;
      const uint64_t alignment = memory.get(segment + offsetof(Elf64_Phdr, p_align));
      const uint64_t request =
          memory.get(segment + offsetof(Elf64_Phdr, p_memsz)) + (alignment > 16 ? alignment : 0);
      files.emplace((request + kWord + 15) / 16 * 16, region.file);
    }
  }
  return files;
}

}  // namespace

// The table's length precedes it. Each entry has a block, and the allocation that it is in.
std::vector<LibraryValue> thread_variables(Memory& memory, GlibcHeap& glibc) {
  constexpr uint64_t kMostBlocks = 1024;
  const auto files = libraries_with_variables(memory);
  std::vector<LibraryValue> values;
  for (const Address thread : thread_controls(memory)) {
    const Address table = memory.get(thread + kWord);
    for (uint64_t i = 1; i <= std::min(memory.get(table - 2 * kWord), kMostBlocks); ++i) {
      const Address block = memory.get(table + (2 * i + 1) * kWord);
      const uint64_t size = block == 0 ? 0 : glibc.size_at(block);
      if (size > 0 && files.count(size) == 1 && values.size() < kMostBlocks)
        values.push_back({files.find(size)->second, block, size - kWord});
    }
  }
  return values;
}

}  // namespace oomcast::heap
