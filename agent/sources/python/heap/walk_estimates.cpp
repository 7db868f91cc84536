// The parts of a walk that deal with what is too long to follow, or that a sample would miss.
#include <algorithm>

#include "agent/sources/python/heap/containers.h"
#include "agent/sources/python/heap/walk.h"

namespace oomcast::heap {

void Walk::follow_link(uint32_t index, Address next) {
  if (tree_[index].links == kLongestChain) {
    if (!seen_.contains(next)) cut_links_.push_back(index);
    return;
  }
  const uint32_t child = follow(index, next, {});
  if (child == 0) return;
  Node& element = tree_[child];
  element.links = tree_[index].links + 1;
  element.counted = true;
  element.items = 1;
  element.item_type = element.type;
}

void Walk::stand_for_rest(uint32_t last, float rest) {
  constexpr unsigned kStanding = kLongestChain / 2;
  for (unsigned i = 1; i < kStanding && tree_[last].parent != 0; ++i) last = tree_[last].parent;
  tree_[last].weight += rest / kStanding;
}

// As in `history = [history, item]`.
void Walk::count_nested(uint32_t index) {
  constexpr uint64_t kMostCounted = 500'000;
  constexpr uint64_t kLongestElement = 4;
  const Type& type = *tree_[index].type;
  uint64_t count = 0;
  for (Address at = tree_[index].address; count < kMostCounted && !memory_.is_exhausted();
       ++count) {
    if (length_of(reader_, at, type.form) > kLongestElement) break;
    const std::vector<Item> items = sample_items(reader_, at, type.form, 2 * kLongestElement);
    const auto next = std::ranges::find_if(items, [&](const Item& item) {
      return memory_.get(item.value + kTypeAt) == type.address && !seen_.contains(item.value);
    });
    if (next == items.end()) break;
    at = next->value;
  }
  if (count > 0) stand_for_rest(tree_[index].parent, static_cast<float>(count));
}

// One list among thousands can have all the growth. The label sets it apart from the others of its
// name.
void Walk::follow_largest_items(uint32_t index, unsigned depth) {
  constexpr uint64_t kMostCompared = 20'000;
  constexpr size_t kMostFollowed = 4;
  constexpr uint64_t kTimesTypical = 16;
  const Node& node = tree_[index];
  const auto size_of = [&](const Item& item) -> uint64_t {
    const Type* type = type_of(item.value);
    return type != nullptr && is_container(type->form)
               ? length_of(reader_, item.value, type->form) + 1
               : 0;
  };
  const auto items_of = [&](uint64_t most) {
    return sample_items(reader_, node.address, node.type->form, most);
  };
  const auto is_container_item = [&](const Item& item) {
    const Type* type = type_of(item.value);
    return type != nullptr && is_container(type->form) && type->form != Form::tuple;
  };
  if (node.items > kMostCompared || depth > 1 ||
      std::ranges::none_of(items_of(kMostFollowed), is_container_item))
    return;
  std::vector<std::pair<uint64_t, Address>> sizes;
  for (const Item& item : items_of(2 * kMostCompared))
    sizes.emplace_back(size_of(item), item.value);
  std::ranges::sort(sizes, std::greater());
  for (size_t i = 0; i < std::min(sizes.size(), kMostFollowed); ++i) {
    if (sizes[i].first <= kTimesTypical * sizes[sizes.size() / 2].first) break;
    const size_t first = containers_.size();
    follow(index, sizes[i].second, {.kind = Step::Kind::item, .label = 1});
    expand_until(tree_.size() + kMostNodesOfItem);
    expand_containers(first, depth + 1);
  }
}

// Each instance holds a reference to its class. Those that the walk has not accounted for are taken
// to be in the linked lists that it cut short.
void Walk::settle_weights() {
  shares_.apply(tree_);
  if (cut_links_.empty()) return;
  struct Instances {
    float seen = 0;
    float in_cut_lists = 0;  // one for each list
  };
  std::vector<float> weights(tree_.size(), 1);
  for (size_t i = 1; i < tree_.size(); ++i)
    weights[i] = std::min(tree_[i].weight * weights[tree_[i].parent], kLargestWeight);
  std::unordered_map<const Type*, Instances> classes;
  for (const uint32_t last : cut_links_) classes[tree_[last].type].in_cut_lists += weights[last];
  for (size_t i = 1; i < tree_.size(); ++i) {
    if (const auto found = classes.find(tree_[i].type); found != classes.end())
      found->second.seen += weights[i];
  }
  for (const uint32_t last : cut_links_) {
    const Type* type = tree_[last].type;
    const auto [seen, lists] = classes[type];
    const auto all = static_cast<float>(memory_.get<uint32_t>(type->address));
    if (all > seen && lists > 0) stand_for_rest(last, (all - seen) / lists);
  }
}

}  // namespace oomcast::heap
