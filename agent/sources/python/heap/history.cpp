#include "agent/sources/python/heap/history.h"

#include <algorithm>
#include <cmath>

namespace oomcast::heap {
namespace {

constexpr size_t kMostEntries = 12;
constexpr size_t kMostGroups = 512;  // in each entry
constexpr double kLeastGain = 256 * 1024;
// When groups are ranked for keeping, an object of unknown size counts as this many bytes.
constexpr double kAssumedBytes = 16 * 1024;

template <typename T>
void keep_first(std::vector<T>& list, size_t count, auto larger_first) {
  const auto end = list.begin() + static_cast<ptrdiff_t>(std::min(count, list.size()));
  std::ranges::partial_sort(list, end, std::greater(), larger_first);
  list.erase(end, list.end());
}

double measure(const GroupCount& count, Keeping keeping) {
  return keeping == Keeping::array ? count.totals.bytes : count.items;
}

// Siblings belong to one object, function or module, or are one attribute of several objects.
struct Kinship {
  uint64_t kind = 0;  // a hash of all that decides the remedy; 0 for what is never added up
  uint64_t owner = 0;
  Address attribute = 0;

  [[nodiscard]] bool includes(const Kinship& other) const {
    return kind != 0 && kind == other.kind &&
           (owner == other.owner || (attribute != 0 && attribute == other.attribute));
  }
};

Kinship kinship_of(const Tree& tree, const Group& group, double capacity) {
  const Node& node = tree[group.node];
  const Node& named = last_named(tree, group.node);
  const Totals& totals = group.count.totals;
  if (node.step.scope == Scope::none || node.keeping >= Keeping::graph ||
      node.keeping == Keeping::queue)
    return {};
  uint64_t kind =
      mix(static_cast<uint64_t>(node.keeping) + 1, static_cast<uint64_t>(whole(capacity)) << 4);
  for (const bool trait :
       {node.step.own, 2 * totals.graphs > group.count.items, 2 * totals.shared > totals.bytes,
        totals.unsized * kAssumedBytes > totals.bytes})
    kind = mix(kind, trait ? 1 : 0);
  const bool starts = named.step.kind == Step::Kind::start;
  return {kind, starts ? named.step.owner : tree[named.parent].name,
          starts && named.step.scope != Scope::attribute ? 0 : named.step.label};
}

void add_sibling(HeldObjects& sum, const HeldObjects& sibling, bool with_name) {
  if (with_name) sum.name += " + " + sibling.name;
  if (sibling.type != sum.type) sum.type = name_of(sum.keeping);
  if (sibling.item_type != sum.item_type) sum.item_type.clear();
  for (const std::string& function : sibling.used_in) {
    if (std::ranges::count(sum.used_in, function) == 0) sum.used_in.push_back(function);
  }
}

}  // namespace

double CountHistory::Gain::size() const {
  return std::max(bytes, 0.0) + std::max(unsized, 0.0) * kAssumedBytes;
}

void CountHistory::add(int64_t time_ns, int64_t process_bytes, const Groups& groups,
                       bool only_new) {
  std::vector<std::pair<double, GroupId>> ranked;
  for (const auto& [id, group] : groups) {
    if (only_new && !entries_.empty() && entries_.back().counts.contains(id)) continue;
    const Totals& totals = group.count.totals;
    ranked.emplace_back(totals.bytes + totals.unsized * kAssumedBytes + group.count.items * 64, id);
  }
  keep_first(ranked, kMostGroups, std::identity());
  Entry& entry = entries_.emplace_back(Entry{time_ns, process_bytes, {}});
  for (const auto& [rank, id] : ranked) entry.counts[id] = groups.at(id).count;
  if (entries_.size() > kMostEntries) thin();
}

// Drops the entry that leaves the smallest gap for its age, so that old entries lie further apart.
void CountHistory::thin() {
  const auto relative_gap = [&](size_t i) {
    const auto before = static_cast<double>(entries_[i - 1].time_ns);
    return (static_cast<double>(entries_[i + 1].time_ns) - before) /
           std::sqrt(static_cast<double>(entries_.back().time_ns) - before + 1);
  };
  size_t dropped = 1;
  for (size_t i = 2; i + 1 < entries_.size(); ++i) {
    if (relative_gap(i) < relative_gap(dropped)) dropped = i;
  }
  entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(dropped));
}

// Since the group's lowest count.
std::optional<CountHistory::Gain> CountHistory::gain_of(GroupId id, const Group& group,
                                                        const Node& node) const {
  const auto size_of = [&](const GroupCount& count) { return measure(count, node.keeping); };
  const GroupCount& now = group.count;
  const GroupCount* lowest = &now;
  for (const Entry& entry : entries_) {
    const auto found = entry.counts.find(id);
    if (found != entry.counts.end() && size_of(found->second) < size_of(*lowest))
      lowest = &found->second;
  }
  if (lowest == &now) return std::nullopt;
  Gain gain{.id = id,
            .bytes = now.totals.bytes - lowest->totals.bytes,
            .unsized = node.keeping == Keeping::graph ? now.items - lowest->items
                                                      : now.totals.unsized - lowest->totals.unsized,
            .by_instances =
                1 - lowest->instances / now.instances > (1 - size_of(*lowest) / size_of(now)) / 2,
            .own = node.step.own,
            .members = {id}};
  return gain.bytes >= kLeastGain || gain.unsized >= 1 ? std::optional(gain) : std::nullopt;
}

// 0 unless it has been the same in each census. A list of None shows none once it is full.
double CountHistory::capacity_of(GroupId id) const {
  std::optional<double> first;
  for (const Entry& entry : entries_) {
    const auto found = entry.counts.find(id);
    if (found == entry.counts.end()) continue;
    const GroupCount& count = found->second;
    if (!first) first = count.capacity;
    if (count.capacity != *first && (count.capacity != 0 || count.items != *first)) return 0;
  }
  return first.value_or(0);
}

// Whether the two had made about the same part of their gains at each census that has the first.
bool CountHistory::grow_together(GroupId one, GroupId other, Keeping keeping) const {
  constexpr double kLargestLag = 0.25;
  std::vector<std::pair<double, double>> sizes;
  for (const Entry& entry : entries_) {
    const auto first = entry.counts.find(one);
    const auto second = entry.counts.find(other);
    if (first == entry.counts.end()) continue;
    sizes.emplace_back(measure(first->second, keeping),
                       second == entry.counts.end() ? 0 : measure(second->second, keeping));
  }
  const auto &from = sizes.front(), &to = sizes.back();
  return to.first > from.first && to.second > from.second &&
         std::ranges::all_of(sizes, [&](const auto& size) {
           return std::abs((size.first - from.first) / (to.first - from.first) -
                           (size.second - from.second) / (to.second - from.second)) <= kLargestLag;
         });
}

// The members of a sum keep the order of the walk, so that its name is the same in each census and
// each rank. Those that gain little come last.
std::vector<CountHistory::Gain> CountHistory::join_siblings(std::vector<Gain> gains,
                                                            const Tree& tree,
                                                            const Groups& groups) const {
  constexpr double kLeadingShare = 0.85;  // with this much of the sum, one is named alone
  keep_first(gains, gains.size(), [](auto& gain) { return std::pair(gain.size(), gain.id); });
  std::vector<Kinship> kin(gains.size());
  std::ranges::transform(gains, kin.begin(), [&](const Gain& gain) {
    return kinship_of(tree, groups.at(gain.id), capacity_of(gain.id));
  });
  std::vector<Gain> joined;
  for (size_t i = 0; i < gains.size(); ++i) {
    const Gain& lead = gains[i];
    if (lead.members.empty()) continue;
    const Keeping keeping = tree[groups.at(lead.id).node].keeping;
    std::vector<size_t> family{i};
    Gain sum = lead;
    for (size_t j = i + 1; j < gains.size(); ++j) {
      if (!kin[i].includes(kin[j]) || !grow_together(lead.id, gains[j].id, keeping)) continue;
      family.push_back(j);
      sum.bytes += gains[j].bytes;
      sum.unsized += gains[j].unsized;
    }
    if (lead.size() >= kLeadingShare * sum.size()) {
      joined.push_back(lead);
      continue;
    }
    std::ranges::sort(family, {}, [&](size_t j) {
      return std::pair(gains[j].size() < 0.4 * lead.size(), groups.at(gains[j].id).node);
    });
    sum.members.clear();
    for (const size_t j : family) {
      sum.members.push_back(gains[j].id);
      gains[j].members.clear();
      kin[j] = {};
    }
    joined.push_back(std::move(sum));
  }
  return joined;
}

// The sums of `members`, at each census that has `id`. An array that is reserved and never written
// has a size but takes no memory, so no sum may exceed the process. RSS can miss shared memory.
std::vector<HeapCount> CountHistory::counts_of(GroupId id,
                                               const std::vector<GroupId>& members) const {
  std::vector<HeapCount> counts;
  for (const Entry& entry : entries_) {
    if (!entry.counts.contains(id)) continue;
    GroupCount sum;
    for (const GroupId member : members) {
      const auto found = entry.counts.find(member);
      if (found == entry.counts.end()) continue;
      sum.totals.add(found->second.totals, 1);
      sum.items += found->second.items;
    }
    const double most = static_cast<double>(entry.process_bytes) + sum.totals.shared;
    counts.push_back({entry.time_ns, whole(sum.items),
                      whole(std::min<double>(sum.totals.bytes, most)), whole(sum.totals.unsized),
                      entry.process_bytes});
  }
  return counts;
}

HeapSeries CountHistory::series_of(const Gain& gain, const Tree& tree, const Groups& groups,
                                   Reader& reader, CodeNames& code) const {
  constexpr size_t kMostDescribed = 32;
  const std::vector<GroupId>& members = gain.members;
  const size_t named = members.size() <= 3 ? members.size() : 2;
  HeldObjects objects = describe(tree, groups.at(members.front()), reader, code);
  for (size_t i = 1; i < std::min(members.size(), kMostDescribed); ++i)
    add_sibling(objects, describe(tree, groups.at(members[i]), reader, code), i < named);
  if (named < members.size())
    objects.name += " + " + std::to_string(members.size() - named) + " more";
  objects.capacity = whole(capacity_of(gain.id) * static_cast<double>(members.size()));
  return {std::move(objects), counts_of(gain.id, members)};
}

std::vector<HeapSeries> CountHistory::growing(const Tree& tree, const Groups& groups,
                                              Reader& reader, CodeNames& code) const {
  constexpr size_t kMostOfEachKind = 4;
  std::unordered_map<GroupId, Gain> gains;
  for (const auto& [id, count] : entries_.back().counts) {
    const Group& group = groups.at(id);
    if (const auto gain = gain_of(id, group, tree[group.node])) gains[id] = *gain;
  }
  // A container's items grow in number with it. But where what is inside grows by itself, and
  // makes up most of the container's gain, the container is not the holder.
  std::set<GroupId> dropped;
  for (const auto& [id, gain] : gains) {
    for (const GroupId above : groups_above(tree, groups.at(id).node)) {
      const auto outer = gains.find(above);
      if (outer == gains.end() || above == id) continue;
      const bool grows_alone =
          !gain.by_instances && gain.bytes >= kLeastGain && gain.bytes > 0.7 * outer->second.bytes;
      dropped.insert(grows_alone ? above : id);
    }
  }
  std::vector<Gain> by_bytes;
  for (const auto& [id, gain] : gains) {
    if (!dropped.contains(id)) by_bytes.push_back(gain);
  }
  by_bytes = join_siblings(std::move(by_bytes), tree, groups);
  std::vector<Gain> by_count = by_bytes;
  keep_first(by_bytes, kMostOfEachKind, [](auto& gain) { return std::pair(gain.bytes, gain.id); });
  std::erase_if(by_count, [&](const Gain& gain) {
    return gain.unsized < 1 || std::ranges::count(by_bytes, gain.id, &Gain::id) > 0;
  });
  keep_first(by_count, kMostOfEachKind,
             [](auto& gain) { return std::tuple(gain.own, gain.unsized, gain.id); });
  std::vector<HeapSeries> listed;
  for (const auto* list : {&by_bytes, &by_count}) {
    for (const Gain& gain : *list) listed.push_back(series_of(gain, tree, groups, reader, code));
  }
  return listed;
}

std::vector<HeapSeries> CountHistory::largest(const Tree& tree, const Groups& groups,
                                              Reader& reader, CodeNames& code) const {
  constexpr size_t kMostListed = 2;
  constexpr double kFewestItems = 1000;  // in each instance
  constexpr float kLeastBytes = 8 << 20;
  std::vector<std::pair<float, GroupId>> ranked;
  for (const auto& [id, count] : entries_.back().counts) {
    if (tree[groups.at(id).node].keeping == Keeping::container &&
        count.items >= kFewestItems * count.instances && count.totals.bytes >= kLeastBytes)
      ranked.emplace_back(count.totals.bytes, id);
  }
  keep_first(ranked, kMostListed, std::identity());
  std::vector<HeapSeries> listed;
  for (const auto& [bytes, id] : ranked) {
    HeapSeries& series =
        listed.emplace_back(series_of({.id = id, .members = {id}}, tree, groups, reader, code));
    series.counts = {series.counts.back()};
  }
  return listed;
}

}  // namespace oomcast::heap
