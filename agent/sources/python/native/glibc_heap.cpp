#include "agent/sources/python/native/glibc_heap.h"

#include <algorithm>
#include <set>
#include <utility>

namespace oomcast::heap {
namespace {

// A chunk has the size of the free chunk before it, its own size with three flags, and then its
// data. A free chunk's data starts with the links to the next and the last chunk of its bin.
constexpr Address kChunkSizeAt = 8;
constexpr Address kChunkDataAt = 16;
constexpr Address kChunkBackAt = 24;
constexpr uint64_t kPreviousInUse = 1;
constexpr uint64_t kMappedAlone = 2;
constexpr uint64_t kChunkFlags = 7;
constexpr uint64_t kSmallestChunk = 32;
constexpr uint64_t kLargestChunk = uint64_t{1} << 38;

// What precedes an arena's `top` field differs between versions, so these count from that field.
// Bin N is the head of a circular list, and is addressed as a chunk at 16 (N - 1).
constexpr Address kBinBytes = 16;
constexpr uint64_t kFirstLargeBin = 64;  // of chunks from 1 KiB
constexpr uint64_t kUnusedBin = 127;
constexpr Address kNextArenaAt = 2064;
constexpr Address kLargestTopOffset = 128;
// A thread arena's heaps are aligned to their largest size. Each starts with the arena's address
// and that of the heap before it.
constexpr Address kThreadHeapBytes = Address{64} << 20;

constexpr size_t kMostArenas = 2048;
constexpr size_t kMostThreadHeaps = 8192;
constexpr size_t kMostFreeChunks = 20'000;

constexpr Address bin_at(Address top_field, uint64_t number) {
  return top_field + (number - 1) * kBinBytes;
}

// 0 unless the word can be a chunk's size.
uint64_t chunk_size(uint64_t word) {
  const uint64_t size = word & ~kChunkFlags;
  return size % 16 == 0 && size >= kSmallestChunk && size < kLargestChunk ? size : 0;
}

bool is_libc_data(const Region& region) {
  return region.writable && region.kind == Region::Kind::extension &&
         (region.file.starts_with("libc.so") || region.file.starts_with("libc-2."));
}

}  // namespace

// The main arena is in libc's data, and its last bin is always empty. Its top chunk may lie past
// the mappings as they were listed.
GlibcHeap::GlibcHeap(Memory& memory) : memory_(memory), chunks_left_(kMostFreeChunks) {
  constexpr Address kMostData = 64 << 10;
  for (const Region& region : memory.regions()) {
    if (!is_libc_data(region)) continue;
    for (Address at = region.begin; at < std::min(region.end, region.begin + kMostData);
         at += kWord) {
      const Address bin = bin_at(at, kUnusedBin);
      if (arenas_.empty() && memory.get(bin + kChunkDataAt) == bin && memory.get(at) != 0 &&
          memory.kind_at(memory.get(at)) != Region::Kind::extension)
        read_arenas(at);
    }
  }
  for (const Address arena : arenas_)
    add_free(memory.get(arena + top_offset_), arena != arenas_[0]);
  // The largest come first, in case there are too many. Small ones are recognised in their pages.
  for (uint64_t bin = kUnusedBin - 1; bin >= kFirstLargeBin; --bin) {
    for (const Address arena : arenas_)
      read_bin(bin_at(arena + top_offset_, bin), arena != arenas_[0]);
  }
  for (const Address arena : arenas_) read_bin(bin_at(arena + top_offset_, 1), arena != arenas_[0]);
  std::ranges::sort(free_, {}, &FreeChunk::begin);
}

// The arenas form a ring, which closes only with the right offset of `top`.
bool GlibcHeap::read_arenas(Address top_field) {
  for (Address offset = kWord; offset <= kLargestTopOffset; offset += kWord) {
    std::vector<Address> ring{top_field - offset};
    Address next = memory_.get(top_field + kNextArenaAt);
    for (; next != 0 && next != ring[0] && ring.size() < kMostArenas;
         next = memory_.get(next + offset + kNextArenaAt)) {
      if (memory_.kind_at(next) != Region::Kind::anonymous) break;
      ring.push_back(next);
    }
    if (next != ring[0]) continue;
    arenas_ = std::move(ring);
    top_offset_ = offset;
    return true;
  }
  return false;
}

void GlibcHeap::add_free(Address chunk, bool in_thread_arena) {
  const uint64_t size = chunk_size(memory_.get(chunk + kChunkSizeAt));
  const Region* region = memory_.region_at(chunk);
  if (size > 0 && region != nullptr)
    free_.push_back({chunk, std::min(chunk + size, region->end), in_thread_arena});
}

// A link that does not lead back has changed meanwhile, so the rest is read from the other end.
void GlibcHeap::read_bin(Address bin, bool in_thread_arena) {
  for (const auto& [forth, back] :
       {std::pair(kChunkDataAt, kChunkBackAt), std::pair(kChunkBackAt, kChunkDataAt)}) {
    Address last = bin;
    Address chunk = memory_.get(bin + forth);
    for (; chunk != bin && chunks_left_ > 0 && memory_.get(chunk + back) == last; --chunks_left_) {
      add_free(chunk, in_thread_arena);
      last = std::exchange(chunk, memory_.get(chunk + forth));
    }
    if (chunk == bin) return;
  }
}

bool GlibcHeap::holds(Address address) {
  const Region* region = memory_.region_at(address);
  if (region == nullptr || !is_in_use()) return false;
  if (region->file == "[heap]") return true;
  const Address heap = address - address % kThreadHeapBytes;
  if (heap < region->begin) return false;
  const auto [entry, added] = is_thread_heap_.try_emplace(heap);
  if (added && (memory_.resident_pages(heap) & 1) != 0)
    entry->second = std::ranges::count(arenas_, memory_.get(heap)) > 0;
  return entry->second;
}

std::vector<Region> GlibcHeap::heaps() {
  std::vector<Region> heaps;
  std::ranges::copy_if(memory_.regions(), std::back_inserter(heaps),
                       [](const Region& region) { return region.file == "[heap]"; });
  std::set<Address> seen;
  for (const Address arena : arenas_) {
    for (Address at = memory_.get(arena + top_offset_); seen.size() < kMostThreadHeaps;
         at = memory_.get(at + kWord)) {
      at -= at % kThreadHeapBytes;
      const Region* region = memory_.region_at(at);
      if (!holds(at) || region->file == "[heap]" || !seen.insert(at).second) break;
      heaps.push_back({at, std::min(at + kThreadHeapBytes, region->end), region->kind});
    }
  }
  std::ranges::sort(heaps, {}, &Region::begin);
  return heaps;
}

GlibcHeap::FreeWords GlibcHeap::free_in(Address page, const PageWords& words) const {
  FreeWords found;
  if (!is_in_use()) return found;
  const auto mark = [&](Address begin, Address end) {
    for (Address at = std::max(begin, page); at < std::min(end, page + kPageBytes); at += kWord)
      found.words.set((at - page) / kWord);
    found.largest_chunk = std::max(found.largest_chunk, end - begin);
  };
  auto chunk = std::ranges::upper_bound(free_, page, {}, &FreeChunk::begin);
  if (chunk != free_.begin() && std::prev(chunk)->end > page) --chunk;
  for (; chunk != free_.end() && chunk->begin < page + kPageBytes; ++chunk) {
    mark(chunk->begin, chunk->end);
    found.in_thread_arena = chunk->in_thread_arena;
  }
  // The chunk after a free one repeats its size, and has a flag for it.
  for (size_t i = 1; i < kPageWords && !found.words.all(); i += 2) {
    const uint64_t size = chunk_size(words[i]);
    const size_t next = i + size / kWord;
    if (size > 0 && next < kPageWords && (words[i] & kPreviousInUse) != 0 &&
        words[next - 1] == size && chunk_size(words[next]) > 0 &&
        (words[next] & kPreviousInUse) == 0)
      mark(page + (i + 1) * kWord, page + (next - 1) * kWord);
  }
  return found;
}

uint64_t GlibcHeap::size_at(Address address) {
  const Address chunk = address - kChunkDataAt;
  const uint64_t word = memory_.get(chunk + kChunkSizeAt);
  const uint64_t size = chunk_size(word);
  if (size == 0 || address % 16 != 0 || !is_in_use()) return 0;
  if ((word & kMappedAlone) != 0) {  // its first word is then the padding before it
    const uint64_t padding = memory_.get(chunk);
    return (chunk - padding) % kPageBytes == 0 && (padding + size) % kPageBytes == 0 ? size : 0;
  }
  if (!holds(chunk) || !holds(chunk + size)) return 0;
  const uint64_t next = memory_.get(chunk + size + kChunkSizeAt);
  return chunk_size(next) > 0 && (next & kPreviousInUse) != 0 ? size : 0;
}

std::optional<GlibcHeap::WordRange> GlibcHeap::allocation_around(const PageWords& words,
                                                                 size_t index) {
  constexpr size_t kMostWords = 64;
  for (size_t back = 1 + index % 2; back <= std::min(index, kMostWords); back += 2) {
    const size_t header = index - back;
    const size_t next = header + chunk_size(words[header]) / kWord;
    if (next > index && next < kPageWords && next - header <= 2 * kMostWords &&
        (words[header] & kMappedAlone) == 0 && chunk_size(words[next]) > 0 &&
        (words[next] & kPreviousInUse) != 0)
      return WordRange{header + 1, next};
  }
  return std::nullopt;
}

}  // namespace oomcast::heap
