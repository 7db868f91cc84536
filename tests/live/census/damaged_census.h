// Censuses of a real Python process, with words of its memory replaced as they are read.
#pragma once

#include <unistd.h>

#include <cstring>
#include <map>

#include "agent/sources/python/heap/census_taker.h"
#include "agent/sources/python/heap/process_census.h"
#include "agent/sources/python/interpreter.h"

namespace oomcast {

struct Damage {
  uint16_t read = 0;  // which read of a page
  uint16_t word = 0;
  uint8_t kind = 0;
  uint8_t shift = 0;
  uint16_t other = 0;

  // Most damage leaves a plausible word, since a wild pointer is refused at once.
  void apply(std::span<char, heap::kPageBytes> page, heap::Address address) const {
    std::array<uint64_t, heap::kPageBytes / heap::kWord> words{};
    std::memcpy(words.data(), page.data(), page.size());
    uint64_t& value = words[word % words.size()];
    const std::array<uint64_t, 6> choices{
        words[other % words.size()],      value ^ uint64_t{1} << shift % 64,
        value + other % 64 * heap::kWord, address + other % words.size() * heap::kWord,
        ~uint64_t{0} >> shift % 64,       other};
    value = choices[kind % choices.size()];
    std::memcpy(page.data(), words.data(), page.size());
  }
};

// `instructions` are the bytes of any number of Damages. True if the last census listed an object.
inline bool take_damaged_censuses(int32_t pid, std::string_view instructions) {
  constexpr unsigned kReadsOfOneCycle = 512;
  constexpr int64_t kGrowth = int64_t{64} << 20;  // enough to bring on a search of the libraries
  constexpr int64_t kGapNs = 10'000'000'000;
  constexpr size_t kNodes = 30'000;
  std::multimap<unsigned, Damage> damages;
  for (; instructions.size() >= sizeof(Damage); instructions.remove_prefix(sizeof(Damage))) {
    Damage damage;
    std::memcpy(&damage, instructions.data(), sizeof(damage));
    damages.emplace(damage.read % kReadsOfOneCycle, damage);
  }
  static const bl_target interpreter = InterpreterFinder().find(pid).value().value();
  static const Fd memory = open_process_memory(pid);
  static const heap::MemoryAccess sound = access_to(pid, memory);
  unsigned reads = 0;
  heap::MemoryAccess damaged = sound;
  damaged.read_page = [&](heap::Address address, std::span<char, heap::kPageBytes> page) {
    if (!sound.read_page(address, page)) return false;
    auto [next, end] = damages.equal_range(reads++ % kReadsOfOneCycle);
    for (; next != end; ++next) next->second.apply(page, address);
    return true;
  };
  // Each census finds more of the pages resident, so that there are gained ones to examine.
  uint64_t resident = 0;
  damaged.resident_pages = [&](heap::Address block) {
    return sound.resident_pages(block) & resident;
  };
  heap::ProcessCensus process(interpreter);
  std::optional<Census> census;
  for (int64_t i = 1; i <= 5; ++i) {
    resident = resident << 12 | 0xfff;
    census = process.take(damaged, i * kGapNs, i * kGrowth, kNodes, true);
  }
  return census && !census->largest.empty();
}

}  // namespace oomcast
