#include "agent/sources/python/heap/process_census.h"

#include <algorithm>

namespace oomcast::heap {
namespace {

constexpr size_t kMostKeptTypes = 3000;
constexpr size_t kFewImports = 8;

// The main interpreter is the oldest, and so the last in the list.
Address main_interpreter(Reader& reader) {
  constexpr int kMostInterpreters = 64;
  const bl_layout& at = reader.target.layout;
  Address interpreter = reader.memory.get(reader.target.runtime + at.interpreters);
  for (int i = 0; i < kMostInterpreters; ++i) {
    const Address next = reader.memory.get(interpreter + at.next_interpreter);
    if (next == 0) break;
    interpreter = next;
  }
  return interpreter;
}

std::vector<LibraryValue> objects_of_libraries(const Tree& tree) {
  constexpr size_t kMostObjects = 512;
  std::vector<LibraryValue> objects;
  for (const Node& node : tree) {
    if (node.type != nullptr && node.type->unsized && !node.type->library.empty() &&
        objects.size() < kMostObjects)
      objects.push_back({node.type->library, node.address, node.type->native_size, node.weight});
  }
  return objects;
}

}  // namespace

std::optional<Census> ProcessCensus::take(MemoryAccess access, int64_t time_ns,
                                          int64_t process_bytes, size_t most_nodes,
                                          bool may_search) {
  const bool search = may_search && std::exchange(search_due_, false);
  if (!search) most_nodes /= 2;
  Memory memory(std::move(access), most_nodes);
  Reader reader(memory, target_);
  const Address interpreter = main_interpreter(reader);
  const std::vector<Module> modules = modules_.read(reader, interpreter);
  if (modules.empty()) return std::nullopt;
  // Imports explain growth, and would be missing from a search that was made now.
  const bool imports = modules.size() > std::exchange(module_count_, modules.size()) + kFewImports;
  if (imports) first_bytes_ = process_bytes;

  Census census{.time_ns = time_ns, .gc_enabled = is_collector_enabled(reader, interpreter)};
  reads_unreached_ = reads_unreached_ || !census.gc_enabled;
  Walk walk(reader, modules_, types_, most_nodes);
  walk_own_code(walk, reader, interpreter, modules);
  if (is_unexplained_) libraries_.pick_lengthened(reader);
  libraries_.add_picked(walk);
  walk.finish();
  if (search) Libraries::search(walk, modules);
  if (reads_unreached_ && !search)
    walk_unreached(walk, reader, modules_, interpreter, fewest_young_);
  const bool was_cut_short = memory.is_exhausted() || walk.is_full();
  memory.allow_reads(2 * kMostKeptTypes);  // for the names and lengths

  walk.settle_weights();
  Tree& tree = walk.tree();
  const Groups groups = add_up(tree);
  history_.add(time_ns, process_bytes, groups, search);
  if (search) {
    libraries_.pick(tree, reader, modules);
    searched_ns_ = was_cut_short ? 0 : time_ns;
    since_search_ = 0;
    grown_at_search_ = std::max<int64_t>(process_bytes - first_bytes_.value_or(0), 1);
  } else {
    libraries_.drop_unchanged(tree);
    CodeNames code(reader);
    census.growing = history_.growing(tree, groups, reader, code);
    census.largest = history_.largest(tree, groups, reader, code);
    // It takes three counts to show that something keeps growing.
    if (++since_search_ >= 3 && !was_cut_short) census.complete_since_ns = searched_ns_;
    plan_search(census, process_bytes);
    if (imports) native_.leave_out_gain();
    if (is_unexplained_) {
      census.handles = handles_.find(tree, reader, code);
      if (!imports) native_.update(memory, time_ns, process_bytes, objects_of_libraries(tree));
      census.native = native_.samples();
    }
  }
  if (types_.size() > kMostKeptTypes) types_.clear();
  return census;
}

// A search is repeated each time that the unexplained growth has trebled.
void ProcessCensus::plan_search(const Census& census, int64_t process_bytes) {
  constexpr int64_t kLeastGrowth = int64_t{8} << 20;
  first_bytes_ = std::min(first_bytes_.value_or(process_bytes), process_bytes);
  const int64_t grown = process_bytes - *first_bytes_;
  double explained = 0;
  for (const HeapSeries& series : census.growing) {
    const HeapCount& first = series.counts.front();
    explained += static_cast<double>(series.counts.back().bytes - first.bytes) /
                 static_cast<double>(std::max(process_bytes - first.process_bytes, kLeastGrowth));
  }
  is_unexplained_ = explained < 0.5;
  search_due_ = false;
  if (grown < kLeastGrowth || !is_unexplained_) return;
  reads_unreached_ = true;
  // A search costs as much as many censuses, so those that the user's code needs come first.
  const bool has_suspect = std::ranges::any_of(census.growing, [](const HeapSeries& series) {
    return series.objects.own && (series.objects.keeping == Keeping::graph ||
                                  series.counts.back().unsized > series.counts.front().unsized);
  });
  const int first = has_suspect ? 8 : grown_at_search_ > 0 ? 4 : 3;
  if (grown < 3 * grown_at_search_ || since_search_ < first) return;
  search_due_ = true;
}

}  // namespace oomcast::heap
