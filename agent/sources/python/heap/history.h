// The counts of one process's groups in its last censuses, and which of those groups grow.
#pragma once

#include <optional>

#include "agent/sources/python/heap/groups.h"

namespace oomcast::heap {

class CountHistory {
 public:
  // `only_new`: the walk was wider than usual, so its counts of known groups are not comparable.
  void add(int64_t time_ns, int64_t process_bytes, const Groups& groups, bool only_new);

  // For the walk that was added last. Of a container and its items, only one is listed.
  // Siblings that grow together are listed as one, named "Buffer.obs + Buffer.actions + 5 more".
  std::vector<HeapSeries> growing(const Tree& tree, const Groups& groups, Reader& reader,
                                  CodeNames& code) const;
  std::vector<HeapSeries> largest(const Tree& tree, const Groups& groups, Reader& reader,
                                  CodeNames& code) const;

  [[nodiscard]] size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    int64_t time_ns = 0;
    int64_t process_bytes = 0;
    std::unordered_map<GroupId, GroupCount> counts;
  };

  struct Gain {
    GroupId id = 0;
    double bytes = 0;
    double unsized = 0;
    bool by_instances = false;  // most of it comes from there being more objects of this name
    bool own = false;
    std::vector<GroupId> members;  // the siblings whose gains these are, or else `id` alone

    [[nodiscard]] double size() const;
  };

  [[nodiscard]] std::optional<Gain> gain_of(GroupId id, const Group& group, const Node& node) const;
  [[nodiscard]] double capacity_of(GroupId id) const;
  [[nodiscard]] bool grow_together(GroupId one, GroupId other, Keeping keeping) const;
  [[nodiscard]] std::vector<Gain> join_siblings(std::vector<Gain> gains, const Tree& tree,
                                                const Groups& groups) const;
  [[nodiscard]] std::vector<HeapCount> counts_of(GroupId id,
                                                 const std::vector<GroupId>& members) const;
  HeapSeries series_of(const Gain& gain, const Tree& tree, const Groups& groups, Reader& reader,
                       CodeNames& code) const;
  void thin();

  std::vector<Entry> entries_;  // oldest first
};

}  // namespace oomcast::heap
