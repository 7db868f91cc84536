#include "agent/sources/python/native/resident_pages.h"

#include <algorithm>
#include <bit>

namespace oomcast::heap {
namespace {

constexpr uint64_t kMostBlocks = 8192;
// Sanitizers and some runtimes reserve terabytes, which are next to empty.
constexpr uint64_t kLargestRegion = uint64_t{1} << 40;

bool can_gain(const Region& region) {
  return region.kind == Region::Kind::anonymous && region.file != "[stack]" &&
         region.end - region.begin < kLargestRegion;
}

// One block of each `stride` in a row. It is also the one for its half of them, so that a thinner
// sample is part of a denser one.
uint64_t chosen_block(uint64_t first, uint64_t stride) {
  for (; stride > 1; stride /= 2) first += (mix(first, stride << 40) >> 40 & 1) * (stride / 2);
  return first;
}

// The bits of the block's pages that lie in the region.
uint64_t overlap(Address block, const Region& region) {
  const auto below = [&](Address address) {
    const uint64_t pages = (std::clamp(address, block, block + kBlockBytes) - block) / kPageBytes;
    return pages == kBlockPages ? ~uint64_t{0} : (uint64_t{1} << pages) - 1;
  };
  return below(region.end) & ~below(region.begin);
}

}  // namespace

ResidentPages::ResidentPages(const Memory& memory, std::span<const Region> regions) {
  uint64_t bytes = 0;
  for (const Region& region : regions) bytes += can_gain(region) ? region.end - region.begin : 0;
  stride_ = std::bit_ceil(bytes / kBlockBytes / kMostBlocks + 1);
  for (const Region& region : regions) {
    if (!can_gain(region)) continue;
    for (uint64_t first = region.begin / kBlockBytes / stride_ * stride_;
         first * kBlockBytes < region.end; first += stride_) {
      const Address block = chosen_block(first, stride_) * kBlockBytes;
      const uint64_t inside = overlap(block, region);
      const uint64_t pages = inside == 0 ? 0 : inside & memory.resident_pages(block);
      if (pages == 0) continue;
      if (blocks_.empty() || blocks_.back().begin != block) blocks_.push_back({block});
      blocks_.back().pages |= pages;
    }
  }
}

uint64_t ResidentPages::pages_of(Address block) const {
  const auto found = std::ranges::lower_bound(blocks_, block, {}, &Block::begin);
  return found != blocks_.end() && found->begin == block ? found->pages : 0;
}

ResidentPages ResidentPages::gained_since(const ResidentPages& earlier) const {
  ResidentPages gained;
  const uint64_t stride = gained.stride_ = std::max(stride_, earlier.stride_);
  for (const auto& [begin, pages] : blocks_) {
    const uint64_t number = begin / kBlockBytes;
    const uint64_t fresh = pages & ~earlier.pages_of(begin);
    if (fresh != 0 && number == chosen_block(number / stride * stride, stride))
      gained.blocks_.push_back({begin, fresh});
  }
  return gained;
}

ResidentPages ResidentPages::within(const std::function<bool(Address)>& wanted) const {
  ResidentPages part = *this;
  std::erase_if(part.blocks_, [&](const Block& block) {
    return !wanted(block.begin + static_cast<Address>(std::countr_zero(block.pages)) * kPageBytes);
  });
  return part;
}

bool ResidentPages::contains(Address address) const {
  const Address span = stride_ * kBlockBytes;
  if (blocks_.empty() || address + span < blocks_.front().begin ||
      address >= blocks_.back().begin + span)
    return false;
  const Address block = chosen_block(address / span * stride_, stride_) * kBlockBytes;
  return (pages_of(block) >> address % kBlockBytes / kPageBytes & 1) != 0;
}

size_t ResidentPages::count() const {
  size_t pages = 0;
  for (const Block& block : blocks_) pages += static_cast<size_t>(std::popcount(block.pages));
  return pages;
}

// A fixed step could fall in with the size of the buffers, so each pick is moved within its step.
std::vector<Address> ResidentPages::sample(size_t most) const {
  const size_t step = count() / most + 1;
  std::vector<Address> pages;
  size_t index = 0;
  for (const Block& block : blocks_) {
    for (uint64_t rest = block.pages; rest != 0; rest &= rest - 1, ++index) {
      if (index % step == (mix(1, index / step) >> 32) % step)
        pages.push_back(block.begin + static_cast<Address>(std::countr_zero(rest)) * kPageBytes);
    }
  }
  return pages;
}

}  // namespace oomcast::heap
