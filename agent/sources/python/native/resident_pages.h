// Which anonymous pages of a process hold memory, at one time. Of a large process only a sample of
// the blocks is read, and it is the same sample each time, so that two readings can be compared.
#pragma once

#include "agent/sources/python/heap/memory.h"

namespace oomcast::heap {

class ResidentPages {
 public:
  ResidentPages() = default;
  explicit ResidentPages(const Memory& memory) : ResidentPages(memory, memory.regions()) {}
  // The regions must be in the order of their addresses.
  ResidentPages(const Memory& memory, std::span<const Region> regions);

  // Those that `earlier` lacks.
  [[nodiscard]] ResidentPages gained_since(const ResidentPages& earlier) const;
  // The blocks whose first resident page is wanted.
  [[nodiscard]] ResidentPages within(const std::function<bool(Address page)>& wanted) const;

  // For a block that was not read, the one that stands for it answers.
  [[nodiscard]] bool contains(Address address) const;
  [[nodiscard]] size_t count() const;
  // How many pages each stands for.
  [[nodiscard]] double weight() const { return static_cast<double>(stride_); }
  // The addresses of at most so many, spread evenly, in order.
  [[nodiscard]] std::vector<Address> sample(size_t most) const;

 private:
  struct Block {
    Address begin = 0;
    uint64_t pages = 0;  // a bit for each
  };

  [[nodiscard]] uint64_t pages_of(Address block) const;

  uint64_t stride_ = 1;        // one block in so many is read; a power of two
  std::vector<Block> blocks_;  // in the order of their addresses
};

}  // namespace oomcast::heap
