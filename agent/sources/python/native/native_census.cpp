#include "agent/sources/python/native/native_census.h"

#include <algorithm>

#include "agent/sources/python/native/owners.h"

namespace oomcast::heap {
namespace {

constexpr int64_t kShortestGapNs = 2'000'000'000;
constexpr int64_t kLongestGapNs = 600'000'000'000;
constexpr int64_t kLeastGain = int64_t{4} << 20;
constexpr int64_t kMuchGain = int64_t{64} << 20;
constexpr size_t kKeptSamples = 3;
constexpr size_t kMostSampledPages = 1000;
constexpr size_t kMostNativeReads = 70'000;
// The search for what points to plain buffers is the costly part, so this share must be plain.
constexpr double kPlainShare = 0.25;
constexpr uint64_t kLargeChunk = 64 << 10;

void add_free(FreeMemory& sum, const GlibcHeap::FreeWords& free, double bytes) {
  const auto add = [&](int64_t& figure, bool counts) {
    figure += counts ? static_cast<int64_t>(bytes) : 0;
  };
  add(sum.bytes, true);
  add(sum.in_large_chunks, free.largest_chunk >= kLargeChunk);
  add(sum.in_whole_pages, free.words.all());
  add(sum.in_thread_arenas, free.in_thread_arena);
}

// Where the objects that point to gained buffers may be. Most of a large heap is plain data, which
// would leave little of the search for the rest.
ResidentPages pages_to_search(Memory& memory, const ResidentPages& heap,
                              const ResidentPages& gained) {
  constexpr double kLargeHeap = 512 << 20;
  if (static_cast<double>(heap.count() * kPageBytes) * heap.weight() < kLargeHeap) return heap;
  const auto is_pointer = [&](Address word) {
    return word % kWord == 0 && memory.kind_at(word) <= Region::Kind::extension;
  };
  return heap.within([&](Address page) {
    return gained.contains(page) || std::ranges::any_of(memory.words_of(page), is_pointer);
  });
}

NativeSample examine(Memory& memory, const ResidentPages& resident, const ResidentPages& gained,
                     const std::vector<LibraryValue>& objects) {
  const std::vector<Address> pages = gained.sample(kMostSampledPages);
  const double total = static_cast<double>(gained.count() * kPageBytes) * gained.weight();
  const double each = total / static_cast<double>(std::max<size_t>(pages.size(), 1));
  GlibcHeap glibc(memory);
  Owners owners(memory, glibc);
  NativeSample sample{.gained = static_cast<int64_t>(total)};
  FreeMemory free_memory{.arenas = static_cast<int32_t>(glibc.arena_count()),
                         .is_complete = glibc.is_fully_read()};
  double plain = 0;
  std::map<const Region*, double> outside_malloc;  // of the plain bytes
  for (const Address page : pages) {
    PageWords words = memory.words_of(page);
    const bool in_heap = glibc.holds(page);
    const auto free = in_heap ? glibc.free_in(page, words) : GlibcHeap::FreeWords();
    for (size_t i = 0; i < kPageWords; ++i) words[i] = free.words[i] ? 0 : words[i];
    const double free_bytes = each * static_cast<double>(free.words.count()) / kPageWords;
    add_free(free_memory, free, free_bytes);
    if (owners.add_page(words, each - free_bytes)) continue;
    plain += each - free_bytes;
    if (!in_heap) outside_malloc[memory.region_at(page)] += each;
  }
  if (glibc.is_in_use()) sample.free = free_memory;
  if (plain > kPlainShare * total) {
    const ResidentPages heap = glibc.is_in_use() ? ResidentPages(memory, glibc.heaps()) : resident;
    plain -= owners.add_buffers(gained, pages_to_search(memory, heap, gained), plain);
  }
  if (plain > kPlainShare * total && glibc.is_in_use())
    plain -= owners.add_rust_values(gained, objects, plain);
  const auto most =
      std::ranges::max_element(outside_malloc, {}, [](auto& one) { return one.second; });
  if (most != outside_malloc.end() && most->first != nullptr &&
      most->second > kPlainShare * total) {
    sample.pool = owners.pool_of(*most->first);
    if (!sample.pool.empty()) sample.in_pool = static_cast<int64_t>(std::min(most->second, plain));
  }
  sample.owners = owners.largest();
  sample.plain = static_cast<int64_t>(plain);
  return sample;
}

}  // namespace

void NativeCensus::update(Memory& memory, int64_t time_ns, int64_t process_bytes,
                          const std::vector<LibraryValue>& objects) {
  if (!last_ || process_bytes < last_->process_bytes - kLeastGain) {
    if (!last_) began_ns_ = time_ns;
    last_ = {ResidentPages(memory), time_ns, process_bytes};
    return;
  }
  const int64_t gap = std::clamp(last_->time_ns - began_ns_, kShortestGapNs, kLongestGapNs);
  const int64_t growth = process_bytes - last_->process_bytes;
  const bool is_much = growth > std::max(kMuchGain, process_bytes / 8);
  if (time_ns - last_->time_ns < (is_much ? kShortestGapNs : gap) || growth < kLeastGain) return;
  memory.forget_pages();
  memory.allow_reads(kMostNativeReads);
  ResidentPages resident(memory);
  NativeSample sample = examine(memory, resident, resident.gained_since(last_->pages), objects);
  sample.from_ns = last_->time_ns;
  sample.time_ns = time_ns;
  sample.growth = growth;
  // An arena that has just been made hides all of them. The next census tries again.
  if (!sample.free && !samples_.empty() && samples_.back().free) return;
  if (samples_.size() == kKeptSamples) samples_.erase(samples_.begin());
  samples_.push_back(std::move(sample));
  last_ = {std::move(resident), time_ns, process_bytes};
}

}  // namespace oomcast::heap
