// Bounds a container by dropping its smallest items.
#pragma once

#include <functional>
#include <map>
#include <set>

namespace oomcast {

// Keeps, in their order, the `count` items with the highest `size_of`. Of equals, the earlier stay.
template <typename Items>
void keep_largest(Items& items, size_t count, auto size_of) {
  using Item = typename Items::value_type;
  std::multimap<decltype(size_of(*items.begin())), const Item*, std::greater<>> by_size;
  for (const Item& item : items) by_size.emplace(size_of(item), &item);
  std::set<const Item*> kept;
  for (auto it = by_size.begin(); it != by_size.end() && kept.size() < count; ++it)
    kept.insert(it->second);
  std::erase_if(items, [&](const Item& item) { return !kept.contains(&item); });
}

}  // namespace oomcast
