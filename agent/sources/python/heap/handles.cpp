#include "agent/sources/python/heap/handles.h"

#include "agent/model/known_libraries.h"
#include "agent/sources/python/heap/containers.h"

namespace oomcast::heap {
namespace {

// 0 unless the object wraps a function of the user's.
Address wrapped_code(const Node& node, Reader& reader) {
  const Address dict = attributes_of(reader, node.address, *node.type).dict;
  const Address function = reader.find_early(dict, "__wrapped__");
  const Address code = reader.memory.get(function + reader.layout.function_code);
  const Code* found = reader.code(code);
  return found != nullptr && found->own ? code : 0;
}

bool has_none_as(std::string_view attribute, const Node& node, Reader& reader) {
  constexpr uint64_t kMostAttributes = 256;
  Memory& memory = reader.memory;
  const auto [names, values] = attributes_of(reader, node.address, *node.type).entries;
  for (uint64_t i = 0; i < std::min(values.count, kMostAttributes); ++i) {
    if (reader.text(memory.get(names.at(i))) != attribute) continue;
    const Address type = memory.get(memory.get(values.at(i)) + kTypeAt);
    return memory.c_string(memory.get(type + kTypeNameAt)) == "NoneType";
  }
  return false;
}

}  // namespace

std::vector<Handle> Handles::find(const Tree& tree, Reader& reader, CodeNames& code) {
  constexpr size_t kMostFunctions = 256;
  constexpr int64_t kFewestReferences = 8;
  std::unordered_map<const Type*, const KnownHolder*> rows;
  std::map<std::string, std::tuple<bool, int64_t, uint32_t>> best;  // own, gain and node, by type
  for (uint32_t i = 1; i < tree.size(); ++i) {
    const Node& node = tree[i];
    if (node.type == nullptr || node.type->own) continue;
    const auto [entry, added] = rows.try_emplace(node.type);
    if (added) entry->second = row_of_handle(node.type->name);
    if (entry->second == nullptr) continue;
    if (const std::string_view flag = entry->second->none_while_on;
        !flag.empty() && !has_none_as(flag, node, reader))
      continue;
    int64_t gain = 0;
    if (!node.type->is_class) {
      const Address wrapped = node.step.own ? wrapped_code(node, reader) : 0;
      if (wrapped == 0) continue;
      if (first_references_.size() == kMostFunctions) first_references_.clear();
      const auto references = reader.memory.get<uint32_t>(wrapped);
      gain = int64_t{references} - first_references_.try_emplace(wrapped, references).first->second;
      if (gain < kFewestReferences) continue;
    }
    // One can be inside another of its name, which is the one that the user has.
    const Type* above = tree[node.parent].type;
    const uint32_t outer = above != nullptr && above->name == node.type->name ? node.parent : i;
    const Step& step = tree[outer].step;
    const bool own =
        step.own && step.kind == Step::Kind::start && step.label_kind != Step::Label::type;
    auto& chosen = best[node.type->name];
    chosen = std::max(chosen, {own, gain, outer});
  }
  std::vector<Handle> handles;
  for (const auto& [type, chosen] : best) {
    const auto [own, gain, node] = chosen;
    handles.push_back({own ? name_of(tree, node, reader, code) : "", type});
  }
  return handles;
}

}  // namespace oomcast::heap
