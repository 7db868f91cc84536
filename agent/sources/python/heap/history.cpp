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

}  // namespace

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
  const auto measure = [&](const GroupCount& count) {
    return node.keeping == Keeping::array ? count.totals.bytes : count.items;
  };
  const GroupCount& now = group.count;
  const GroupCount* lowest = &now;
  for (const Entry& entry : entries_) {
    const auto found = entry.counts.find(id);
    if (found != entry.counts.end() && measure(found->second) < measure(*lowest))
      lowest = &found->second;
  }
  if (lowest == &now) return std::nullopt;
  Gain gain{.id = id,
            .bytes = now.totals.bytes - lowest->totals.bytes,
            .unsized = node.keeping == Keeping::graph ? now.items - lowest->items
                                                      : now.totals.unsized - lowest->totals.unsized,
            .by_instances =
                1 - lowest->instances / now.instances > (1 - measure(*lowest) / measure(now)) / 2,
            .own = node.step.own};
  return gain.bytes >= kLeastGain || gain.unsized >= 1 ? std::optional(gain) : std::nullopt;
}

HeapSeries CountHistory::series_of(GroupId id, const Tree& tree, const Group& group, Reader& reader,
                                   CodeNames& code) const {
  HeapSeries series{describe(tree, group, reader, code)};
  for (const Entry& entry : entries_) {
    const auto found = entry.counts.find(id);
    if (found == entry.counts.end()) continue;
    const GroupCount& count = found->second;
    series.counts.push_back({entry.time_ns, whole(count.items), whole(count.totals.bytes),
                             whole(count.totals.unsized), entry.process_bytes});
    if (count.capacity != group.count.capacity) series.objects.capacity = 0;
  }
  return series;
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
  std::vector<Gain> by_count = by_bytes;
  keep_first(by_bytes, kMostOfEachKind, [](auto& gain) { return std::pair(gain.bytes, gain.id); });
  std::erase_if(by_count, [&](const Gain& gain) {
    return gain.unsized < 1 || std::ranges::count(by_bytes, gain.id, &Gain::id) > 0;
  });
  keep_first(by_count, kMostOfEachKind,
             [](auto& gain) { return std::tuple(gain.own, gain.unsized, gain.id); });
  std::vector<HeapSeries> listed;
  for (const auto* list : {&by_bytes, &by_count}) {
    for (const Gain& gain : *list)
      listed.push_back(series_of(gain.id, tree, groups.at(gain.id), reader, code));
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
    HeapSeries& series = listed.emplace_back(series_of(id, tree, groups.at(id), reader, code));
    series.counts = {series.counts.back()};
  }
  return listed;
}

}  // namespace oomcast::heap
