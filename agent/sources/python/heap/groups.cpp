#include "agent/sources/python/heap/groups.h"

#include <algorithm>
#include <cmath>

namespace oomcast::heap {
namespace {

constexpr size_t kMostAncestors = 48;
constexpr size_t kLongestPart = 80;

GroupId group_of(const Node& node) {
  return mix(node.name, static_cast<uint64_t>(node.keeping));
}

bool is_within_own_group(const Tree& tree, const Node& node) {
  size_t steps = 0;
  for (uint32_t i = node.parent; i != 0 && steps++ < kMostAncestors; i = tree[i].parent) {
    if (tree[i].counted && group_of(tree[i]) == group_of(node)) return true;
  }
  return false;
}

// A stale pointer could give any text. Only identifiers are names.
std::string checked(const std::string& name) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c >= 0x80 || c == '_' || c == '.' || c == '<' || c == '>';
  };
  const bool is_name = !name.empty() && name.size() <= kLongestPart;
  return is_name && std::ranges::all_of(name, is_allowed) ? name : "?";
}

bool is_queue_class(const Type& type) {
  return type.is_class && type.keeping == Keeping::queue;
}

std::string type_name(Address type, Reader& reader) {
  const std::string name = reader.memory.c_string(reader.memory.get(type + kTypeNameAt));
  return checked(name.substr(name.rfind('.') + 1));
}

// A local variable's name is read from code. A library's globals are taken to be its own.
std::string label_of(const Tree& tree, const Node& node, Reader& reader, CodeNames& code) {
  const Step& step = node.step;
  if (step.label_kind == Step::Label::exit_callbacks) return "callbacks";
  if (step.label_kind != Step::Label::type) {
    const std::string name =
        checked(step.label_kind == Step::Label::str ? reader.text(step.label)
                                                    : reader.memory.c_string(step.label));
    const bool starts = step.kind == Step::Kind::start;
    const Type* above = tree[node.parent].type;
    const bool is_variable =
        starts ? step.scope == Scope::local || (step.scope == Scope::global && !step.own)
               : above != nullptr && above->form == Form::function && step.owner != 0;
    const Address owner = !starts                          ? (above != nullptr ? above->address : 0)
                          : step.scope == Scope::attribute ? step.owner
                                                           : 0;
    return is_variable || code.has(name, owner) ? name : "?";
  }
  const std::string type = type_name(step.label, reader);
  return step.scope == Scope::none ? type : "<" + type + ">";
}

std::string owner_prefix(const Step& step, Reader& reader) {
  std::string owner;
  if (step.scope == Scope::attribute) {
    owner = type_name(step.owner, reader);
  } else if (step.owner != 0) {
    owner = checked(reader.text(step.owner));
  }
  const bool is_script = owner == "__main__" || owner == "__mp_main__" || owner == "<module>";
  return owner.empty() || is_script ? "" : owner + ".";
}

const Step& start_of_name(const Tree& tree, uint32_t index) {
  while (index != 0 && tree[index].step.kind != Step::Kind::start) index = tree[index].parent;
  return tree[index].step;
}

std::string library_module_of(const Step& start, Reader& reader) {
  if (start.own || start.scope == Scope::local) return "";
  const std::string name =
      checked(start.scope == Scope::global
                  ? reader.text(start.owner)
                  : module_of(start.scope == Scope::none ? start.label : start.owner, reader));
  return name == "?" ? "" : name;
}

std::vector<std::string> functions_using(const Step& start, Reader& reader) {
  if (!start.own || start.label_kind != Step::Label::str) return {};
  std::vector<std::string> functions = reader.functions_using(start.label);
  std::ranges::transform(functions, functions.begin(), checked);
  return functions;
}

}  // namespace

std::string name_of(const Tree& tree, uint32_t index, Reader& reader, CodeNames& code) {
  std::string rest;
  for (; index != 0; index = tree[index].parent) {
    const Step& step = tree[index].step;
    if (step.kind == Step::Kind::start)
      return owner_prefix(step, reader) + label_of(tree, tree[index], reader, code) + rest;
    if (step.kind == Step::Kind::item) rest.insert(0, "[]");
    if (step.kind == Step::Kind::extend)
      rest.insert(0, "." + label_of(tree, tree[index], reader, code));
  }
  return "?" + rest;
}

int64_t whole(double number) {
  return std::llround(std::min(number, 1e18));
}

Groups add_up(Tree& tree) {
  for (size_t i = tree.size() - 1; i > 0; --i) {
    Node& node = tree[i];
    Node& parent = tree[node.parent];
    if (node.type != nullptr && !node.type->library.empty()) node.unsized_type = node.type;
    if (node.totals.unsized * node.weight > parent.totals.unsized)
      parent.unsized_type = node.unsized_type;
    parent.totals.add(node.totals, node.weight);
  }
  Groups groups;
  for (uint32_t i = 1; i < tree.size(); ++i) {
    Node& node = tree[i];
    node.weight = std::min(node.weight * tree[node.parent].weight, kLargestWeight);
    if (!node.counted || !std::isfinite(node.totals.bytes * node.weight) ||
        !std::isfinite(node.totals.unsized * node.weight))
      continue;
    Group& group = groups[group_of(node)];
    group.count.items += static_cast<double>(node.items) * node.weight;
    if (is_within_own_group(tree, node)) continue;
    group.count.totals.add(node.totals, node.weight);
    group.count.instances += node.weight;
    group.count.capacity += static_cast<double>(node.capacity) * node.weight;
    group.has_unbounded |= node.capacity == 0 && node.keeping != Keeping::array;
    if (group.has_unbounded) group.count.capacity = 0;
    const Node& best = tree[group.node];
    if (group.node == 0 || node.totals.bytes * node.weight >= best.totals.bytes * best.weight)
      group.node = i;
  }
  std::erase_if(groups, [](const auto& entry) { return entry.second.node == 0; });
  return groups;
}

std::vector<GroupId> groups_above(const Tree& tree, uint32_t node) {
  std::vector<GroupId> groups;
  for (uint32_t i = tree[node].parent; i != 0 && groups.size() < kMostAncestors;
       i = tree[i].parent) {
    if (tree[i].counted) groups.push_back(group_of(tree[i]));
  }
  return groups;
}

const Node& last_named(const Tree& tree, uint32_t node) {
  while (node != 0 && tree[node].step.kind < Step::Kind::extend) node = tree[node].parent;
  return tree[node];
}

HeldObjects describe(const Tree& tree, const Group& group, Reader& reader, CodeNames& code) {
  const Node& node = tree[group.node];
  // A container inside a queue, a cache or the like has the type of that outer object.
  const Node* outer = &node;
  while (outer->step.kind == Step::Kind::same && !is_queue_class(*outer->type) &&
         tree[outer->parent].type != nullptr && tree[outer->parent].type->form != Form::function)
    outer = &tree[outer->parent];
  const Totals& totals = group.count.totals;
  const Step& start = start_of_name(tree, group.node);
  const bool has_items = node.item_type != nullptr && node.keeping < Keeping::array;
  return {.name = name_of(tree, group.node, reader, code),
          .type = checked(outer->type->name),
          .item_type = has_items ? checked(node.item_type->name) : "",
          .keeping = node.keeping,
          .scope = node.step.scope,
          .own = node.step.own,
          .graphs = 2 * totals.graphs > group.count.items,
          .shared = 2 * totals.shared > totals.bytes,
          .capacity = whole(group.count.capacity),
          .used_in = functions_using(start, reader),
          .library = node.unsized_type != nullptr ? node.unsized_type->library : "",
          .slices = 2 * totals.sliced > totals.bytes,
          .module = library_module_of(start, reader)};
}

}  // namespace oomcast::heap
