#include "agent/sources/python/heap/walk.h"

#include <algorithm>

#include "agent/sources/python/heap/containers.h"

namespace oomcast::heap {
namespace {

constexpr uint64_t kSmallestNamedArray = 4096;
constexpr uint64_t kLargestArray = uint64_t{1} << 42;
// A large array may have been reserved and not yet written, so its pages are checked.
constexpr uint64_t kSmallestCheckedArray = uint64_t{64} << 20;
constexpr uint64_t kMostVariables = 8192;
// With more attributes than this, their names are data, and the instance is read as a dict.
constexpr uint64_t kMostAttributes = 256;
// A name goes this many attributes deep into a library's objects. Then it starts from their class.
constexpr uint8_t kMostExtensions = 3;
constexpr size_t kStepsPerNode = 8;
constexpr float kTensorOverhead = 400;  // of its C++ objects

float share_of(uint64_t bytes, uint64_t references) {
  return static_cast<float>(bytes) / static_cast<float>(std::max<uint64_t>(references, 1));
}

// The interpreter's own objects, such as frames, also have references that the walk does not read.
bool holds_data(const Type& type) {
  return type.is_class || is_container(type.form) || is_array(type.form);
}

}  // namespace

Walk::Walk(Reader& reader, const Modules& modules, Types& types, size_t most_nodes)
    : reader_(reader),
      memory_(reader.memory),
      modules_(modules),
      types_(types),
      arrays_(reader),
      most_nodes_(most_nodes),
      limit_(most_nodes),
      shares_(most_nodes) {}

const Type* Walk::type_of(Address object) {
  // The low half of the first word counts references. A freed object has none, or a pointer there.
  if (object % kWord != 0 || memory_.get<uint32_t>(object) == 0) return nullptr;
  const uint64_t count = memory_.get(object);
  if (count >> 32 != 0 && count >> 47 == 0 && memory_.kind_at(count) == Region::Kind::anonymous)
    return nullptr;
  return types_.at(memory_.get(object + kTypeAt), reader_, modules_);
}

uint32_t Walk::add_node(uint32_t parent, Address object, const Type* type, Step step) {
  const Node& above = tree_[parent];
  Node node{.address = object, .type = type, .name = above.name, .parent = parent};
  if (step.kind == Step::Kind::start) {
    node.name = mix(mix(0, step.owner), step.label);
  } else {
    step.scope = above.step.scope;
    step.own = above.step.own;
    node.extensions = above.extensions;
    if (step.kind == Step::Kind::same) node.keeping = above.keeping;
    if (step.kind != Step::Kind::same) node.name = mix(above.name, step.label + 1);
    if (step.kind == Step::Kind::extend) ++node.extensions;
    if (step.kind == Step::Kind::item) node.extensions = kMostExtensions;
  }
  node.step = step;
  if (type != nullptr) {
    if (type->keeping != Keeping::container) node.keeping = type->keeping;
    node.totals = {.bytes = static_cast<float>(type->size), .unsized = type->unsized ? 1.F : 0.F};
  }
  const auto index = static_cast<uint32_t>(tree_.size());
  if (stands_for_others_ && type != nullptr && holds_data(*type))
    shares_.add(object, index, memory_.get<uint32_t>(object));
  tree_.push_back(node);
  return index;
}

// Returns the object's node. An object that leads to nothing gets none, and counts in its parent.
uint32_t Walk::follow(uint32_t parent, Address object, const Step& step) {
  if (object == 0 || tree_.size() >= limit_ || ++steps_ > most_nodes_ * kStepsPerNode) return 0;
  leads_back_ = leads_back_ || object == unreached_;
  if (seen_.contains(object)) {
    shares_.meet_again(object, parent);
    return 0;
  }
  const Type* type = type_of(object);
  if (type == nullptr) return 0;
  if (type->form == Form::plain && (!type->unsized || !seen_.insert(object))) {
    tree_[parent].totals.bytes += share_of(type->size, memory_.get<uint32_t>(object));
  } else if (is_array(type->form)) {
    add_array(parent, object, *type, step);
  } else if (type->form == Form::type) {
    add_class(object);
  } else if (type->form == Form::cell) {
    seen_.insert(object);
    const Address content = memory_.get(object + kHeaderBytes);
    if (type_of(content) != type) return follow(parent, content, step);
  } else if (!is_container(type->form) || type->is_class ||
             length_of(reader_, object, type->form) > 0) {
    seen_.insert(object);
    return add_node(parent, object, type, step);
  }
  return 0;
}

void Walk::add_array(uint32_t parent, Address object, const Type& type, const Step& step) {
  ArrayData array = arrays_.read(object, type.form);
  if (array.bytes > kLargestArray) return;
  if (type.form < Form::ndarray && array.bytes < kSmallestNamedArray) {
    tree_[parent].totals.bytes += share_of(array.bytes, memory_.get<uint32_t>(object));
    return;
  }
  seen_.insert(object);
  const uint32_t index = add_node(parent, object, &type, step);
  Node& node = tree_[index];
  const Region::Kind place =
      array.data == 0 ? Region::Kind::anonymous : memory_.kind_at(array.data);
  // Within a sample, the other views of a storage may never be seen, so each takes its share.
  const bool counts = place != Region::Kind::other &&
                      (array.storage == 0 || in_sample_ || seen_.insert(array.storage));
  float bytes = counts ? share_of(array.bytes, in_sample_ ? array.references : 1) : 0;
  if (counts && array.bytes >= kSmallestCheckedArray && array.data != 0 &&
      place == Region::Kind::anonymous) {
    const double resident = memory_.resident_share(array.data, array.bytes);
    bytes *= static_cast<float>(resident);
    if (resident < 1) node.capacity = array.bytes;
  }
  const float graph = array.graph_depth > 0 ? 1 : 0;
  node.totals.add({.bytes = bytes + (type.form == Form::tensor ? kTensorOverhead : 0),
                   .shared = place == Region::Kind::shared ? bytes : 0,
                   .sliced = array.is_small_slice() ? bytes : 0,
                   .unsized = array.unsized ? 1 : graph,
                   .graphs = graph},
                  1);
  node.keeping = array.graph_depth > 0 ? Keeping::graph : Keeping::array;
  node.items = array.graph_depth;
  node.counted = array.graph_depth > 0 || array.bytes >= kSmallestNamedArray;
  if (array.base != 0) {  // expand() follows it
    node.address = array.base;
    node.item_type = &type;
  }
}

void Walk::add_class(Address type) {
  const Type* found = types_.at(type, reader_, modules_);
  if (found != nullptr && found->is_class && (found->own || library_classes_) && seen_.insert(type))
    add_node(0, type, nullptr, {});
}

void Walk::add_variables(Address dict, Step start, Address only) {
  start.kind = Step::Kind::start;
  const uint32_t group = add_node(0, 0, nullptr, {});
  const auto [names, values] = reader_.dict_entries(dict);
  for (uint64_t i = 0; i < std::min(values.count, kMostVariables) && !is_full(); ++i) {
    start.label = memory_.get(names.at(i));
    if (only == 0 || start.label == only) follow(group, memory_.get(values.at(i)), start);
  }
}

// Their place in the interpreter differs even between patch releases, so they are known by their
// shape: a list of (function, arguments, keywords) from 3.14, and before that a table with its
// count and its capacity.
void Walk::add_exit_callbacks(Address interpreter, Address module) {
  constexpr Address kSearchedBytes = 16 << 10;
  constexpr uint32_t kFewestCallbacks = 32;
  static const Type kTable{.name = "list", .form = Form::exit_callbacks};
  const Step step{Step::Kind::start, Step::Label::exit_callbacks, Scope::global, false, module};
  const auto has_form = [&](Address object, Form form) {
    const Type* type = type_of(object);
    return type != nullptr && type->form == form;
  };
  for (Address at = interpreter; at < interpreter + kSearchedBytes; at += kWord) {
    const Address table = memory_.get(at);
    const auto count = memory_.get<uint32_t>(at + kWord);
    const auto capacity = memory_.get<uint32_t>(at + kWord + 4);
    if (reader_.target.minor >= 14 && has_form(table, Form::list)) {
      const Slots first = reader_.tuple_items(memory_.get(memory_.get(table + 24)));
      if (first.count == 3 && has_form(memory_.get(first.at(1)), Form::tuple) &&
          length_of(reader_, table, Form::list) >= kFewestCallbacks)
        follow(0, table, step);
    } else if (count >= kFewestCallbacks && count <= capacity && capacity - count <= 16 &&
               has_form(memory_.get(memory_.get(table + (count - 1) * kWord) + kWord),
                        Form::tuple)) {
      add_node(0, at, &kTable, step);
    }
  }
}

void Walk::add_frame(uint32_t parent, Address frame, Address function) {
  constexpr uint32_t kMostTemporaries = 32;
  const Code* code = reader_.code(reader_.code_of_frame(frame));
  if (code == nullptr || !seen_.insert(frame + 1)) return;  // in 3.10, `frame` is an object too
  Step step{Step::Kind::start, Step::Label::str, Scope::local, code->own,
            function != 0 ? function : code->name};
  const Slots locals{frame + reader_.layout.locals, kWord, code->local_names.size()};
  for (uint64_t i = 0; i < locals.count; ++i) {
    step.label = code->local_names[i];
    const Address value = reader_.reference(locals.at(i));
    const Type* type = code->own || parent != 0 ? nullptr : type_of(value);
    if (type != nullptr && is_array(type->form) && library_arrays_.size() < kMostVariables) {
      library_arrays_.emplace_back(value, step);
    } else {
      follow(parent, value, step);
    }
  }
  for (uint32_t i = 0; code->own && i < std::min(code->stack_size, kMostTemporaries); ++i) {
    if (temporaries_.size() < most_nodes_ / kStepsPerNode)
      temporaries_.push_back({parent, reader_.reference(locals.at(locals.count + i)), step.owner});
  }
}

Step Walk::attribute_step(uint32_t index, Address label, Step::Label label_kind) {
  const Node& node = tree_[index];
  const Type& type = *node.type;
  if (type.keeping == Keeping::queue && label_kind == Step::Label::str) {
    const std::string& name = reader_.text(label);
    if (name == "queue" || name == "_queue" || name == "_buffer" || name == "_items" ||
        name == "_unsorted")
      return {};
  }
  const bool extends = !type.is_class || (node.step.own && node.extensions < kMostExtensions);
  if (extends && !type.own && node.extensions < 2 * kMostExtensions)
    return {.kind = Step::Kind::extend, .label_kind = label_kind, .label = label};
  return {Step::Kind::start, label_kind, Scope::attribute, type.own, type.address, label};
}

// torch.nn.Module keeps some of its attributes in dicts of their own.
void Walk::expand_torch_members(uint32_t index, Address dict) {
  if (!seen_.insert(dict)) return;
  const auto [names, values] = reader_.dict_entries(dict);
  for (uint64_t i = 0; i < values.count; ++i) {
    follow(index, memory_.get(values.at(i)),
           attribute_step(index, memory_.get(names.at(i)), Step::Label::str));
  }
}

void Walk::expand_attributes(uint32_t index) {
  const Address object = tree_[index].address;
  const Type& type = *tree_[index].type;
  const auto follow_attribute = [&](Address value, Address label, Step::Label label_kind) {
    if (type.is_class && memory_.get(value + kTypeAt) == type.address)
      return follow_link(index, value);
    follow(index, value, attribute_step(index, label, label_kind));
  };
  for (const Type::Slot& slot : type.slots)
    follow_attribute(memory_.get(object + slot.offset), slot.name, Step::Label::c_string);
  const auto [dict, entries] = attributes_of(reader_, object, type);
  if (entries.values.count > kMostAttributes) {
    follow(index, dict, {});
    return;
  }
  if (dict != 0 && !seen_.insert(dict)) return;
  for (uint64_t i = 0; i < entries.values.count; ++i) {
    const Address value = memory_.get(entries.values.at(i));
    const Address label = memory_.get(entries.keys.at(i));
    const std::string_view name = type.is_torch_module ? std::string_view(reader_.text(label)) : "";
    if ((name == "_modules" || name == "_buffers" || name == "_parameters") &&
        reader_.dict_entries(value).values.count <= kMostAttributes) {
      expand_torch_members(index, value);
    } else if (value != 0) {
      follow_attribute(value, label, Step::Label::str);
    }
  }
}

// Only the user's functions are worth the reading of their code, for the names of their variables.
void Walk::expand_function(uint32_t index) {
  const HeapLayout& at = reader_.layout;
  const Address function = tree_[index].address;
  const Slots cells = reader_.tuple_items(memory_.get(function + at.function_closure));
  const bool own = modules_.is_own_dict(memory_.get(function + at.function_globals));
  const Code* code = own ? reader_.code(memory_.get(function + at.function_code)) : nullptr;
  // A lambda has no name, so its variables are named after whatever keeps it.
  const bool is_lambda = code != nullptr && reader_.text(code->name) == "<lambda>";
  const Step::Kind kind = is_lambda ? Step::Kind::extend : Step::Kind::start;
  const auto follow_last = [&](const Slots& values, uint64_t names_end) {
    const bool named =
        code != nullptr && values.count <= names_end && names_end <= code->local_names.size();
    for (uint64_t i = 0; i < std::min(values.count, kMostAttributes); ++i) {
      follow(index, memory_.get(values.at(i)),
             named ? Step{kind, Step::Label::str, Scope::local, true, code->name,
                          code->local_names[names_end - values.count + i]}
                   : Step());
    }
  };
  follow_last(cells, code != nullptr ? code->local_names.size() : 0);
  if (code != nullptr)
    follow_last(reader_.tuple_items(memory_.get(function + at.function_defaults)), code->arguments);
  if (code != nullptr)
    follow(index, memory_.get(function + at.function_defaults + kWord), {});  // by keyword
}

// The frame of a generator that has finished still holds the pointers that it has released.
void Walk::expand_generator(uint32_t index) {
  const Address generator = tree_[index].address;
  const Address frame = generator + reader_.layout.generator_frame;
  if (reader_.target.minor == 10) return add_frame(index, memory_.get(frame));
  if (memory_.get<int8_t>(generator + reader_.layout.generator_state) <= 0) add_frame(index, frame);
}

void Walk::expand_words(uint32_t index, Address from) {
  constexpr uint64_t kMostBytes = 256;
  const Node& node = tree_[index];
  for (Address at = from; at < std::min(node.type->native_size, kMostBytes); at += kWord)
    follow(index, memory_.get(node.address + at), {});
}

void Walk::expand(uint32_t index) {
  Node& node = tree_[index];
  if (node.type == nullptr) {
    const Type* type = node.address == 0 ? nullptr : types_.at(node.address, reader_, modules_);
    if (type == nullptr) return;
    return add_variables(memory_.get(node.address + kTypeDictAt),
                         {.scope = Scope::attribute, .own = type->own, .owner = node.address});
  }
  const Form form = node.type->form;
  if (is_array(form)) {
    if (std::exchange(node.item_type, nullptr) != nullptr) follow(index, node.address, {});
    return;
  }
  if (node.type->own) add_class(node.type->address);
  if (form != Form::plain) expand_attributes(index);
  if (form == Form::native && defers_methods_ && !node.step.own && node.type->name == "method") {
    library_methods_.push_back(index);
  } else if (form == Form::native) {
    expand_words(index, kHeaderBytes);
  }
  // An lru_cache and its entries start with the links of a list, which own nothing.
  if (form == Form::lru_entry) expand_words(index, kHeaderBytes + 3 * kWord);
  if (form == Form::lru_cache) expand_words(index, kHeaderBytes + 5 * kWord);
  if (form == Form::function) expand_function(index);
  if (form == Form::generator) expand_generator(index);
  if (form == Form::frame) {
    const uint32_t at = reader_.layout.frame_of_object;
    add_frame(index, at == 0 ? node.address : memory_.get(node.address + at));
  }
  if (!is_container(form)) return;
  node.items = length_of(reader_, node.address, form);
  const Node& above = tree_[node.parent];
  const bool is_cache = above.type != nullptr && above.type->form == Form::lru_cache &&
                        node.address == entries_of_cache(reader_, above.address);
  node.capacity = is_cache ? capacity_of(reader_, above.address, Form::lru_cache)
                           : capacity_of(reader_, node.address, form);
  node.counted = node.items > 0;
  node.totals.bytes += static_cast<float>(node.items * (form == Form::dict ? 4 * kWord : kWord));
  if (node.counted) containers_.push_back(index);
}

// Nodes past the limit are left as they are.
void Walk::expand_until(size_t limit) {
  const size_t outer = std::exchange(limit_, std::min(limit, limit_));
  for (; expanded_ < tree_.size(); ++expanded_) expand(static_cast<uint32_t>(expanded_));
  limit_ = outer;
}

// Half of the nodes are saved for the items of containers.
void Walk::follow_attributes() {
  expand_until(tree_.size() + (most_nodes_ - std::min(tree_.size(), most_nodes_)) / 2);
}

// The first item also leads to all that the items share, so only the others stand for those that
// are not followed.
void Walk::expand_items(uint32_t index, unsigned depth) {
  constexpr size_t kFewestItems = 3;
  constexpr uint64_t kFewItems = 64;
  constexpr unsigned kNamedDepth = 4;
  Node& node = tree_[index];
  const std::vector<Item> items = sample_items(reader_, node.address, node.type->form);
  // The items of a small container tend to differ in kind, so it gets more work than a large one.
  const size_t enough =
      steps_ + ((node.items <= kFewItems ? 20'000 : 2'000) >> std::min(depth, 4U));
  // Containers that are nested more deeply add up under one name.
  const Step step{depth < kNamedDepth ? Step::Kind::item : Step::Kind::same};
  if (node.step.own && !in_sample_ && node.items > kFewItems) follow_largest_items(index, depth);
  const bool was_in_sample = in_sample_;
  in_sample_ = in_sample_ || items.size() < node.items;
  const bool stood_for_others = stands_for_others_;
  uint32_t others = index;
  size_t followed = 0;
  size_t empty = 0;
  for (const Item& item : items) {
    if (tree_.size() >= limit_ || (followed >= kFewestItems && steps_ > enough)) break;
    if (followed++ == 1 && node.items > kFewestItems) others = add_node(index, 0, nullptr, {});
    stands_for_others_ = stood_for_others || others != index;
    const Type* type = type_of(item.value);
    const bool is_none = type != nullptr && type->name == "NoneType";
    empty += is_none ? 1 : 0;
    if (type != nullptr && !is_none && type->form != Form::lru_entry) node.item_type = type;
    const size_t first = containers_.size();
    follow(others, item.value, step);
    follow(others, item.key, step);
    expand_until(tree_.size() + kMostNodesOfItem);
    expand_containers(first, depth + 1);
  }
  in_sample_ = was_in_sample;
  stands_for_others_ = stood_for_others;
  if (followed == 0) node.totals.unsized += static_cast<float>(node.items);
  if (followed > 1 && others != index)
    tree_[others].weight = share_of(node.items - 1, followed - 1);
  // A list that was made at its full length, of None, is a buffer that fills.
  if (node.type->form == Form::list && empty > 0 && node.items > kFewItems) {
    node.capacity = node.items;
    node.items = node.items * (followed - empty) / followed;
  }
}

void Walk::expand_containers(size_t first, unsigned depth) {
  const size_t end = containers_.size();
  for (size_t i = first; i < end; ++i)
    depth < kLongestChain ? expand_items(containers_[i], depth) : count_nested(containers_[i]);
  containers_.resize(first);
}

// A frame's stack of values holds the iterator of a `for` loop, and a list that is being built.
// It also has stale pointers, so it is read only once the variables have named all that they can.
// Its containers wait for the second round, since they may be items of a named one.
void Walk::finish() {
  for (const bool last : {false, true}) {  // items can lead to generators, which have stacks too
    follow_attributes();
    for (const auto& [array, step] : std::exchange(library_arrays_, {})) follow(0, array, step);
    for (const Temporary& value : std::exchange(temporaries_, {})) {
      const Type* type = type_of(value.object);
      if (type == nullptr || is_array(type->form)) continue;
      if (is_container(type->form) && !last) {
        temporaries_.push_back(value);
        continue;
      }
      follow(value.parent, value.object,
             {Step::Kind::start, Step::Label::type, Scope::local, !type->is_class, value.function,
              type->address});
    }
    defers_methods_ = false;
    for (const uint32_t method : std::exchange(library_methods_, {}))
      expand_words(method, kHeaderBytes);
    follow_attributes();
    expand_containers(0, 0);
  }
}

uint32_t Walk::add_unreached(Address object, const Type& type) {
  constexpr size_t kMostNewNodes = 2'000;
  const auto index = static_cast<uint32_t>(tree_.size());
  follow(0, object, {Step::Kind::start, Step::Label::type, Scope::none, type.own, 0, type.address});
  if (tree_.size() == index) return 0;
  unreached_ = object;
  leads_back_ = false;
  const size_t outer = std::exchange(limit_, std::min(tree_.size() + kMostNewNodes, limit_));
  expand_until(limit_);
  expand_containers(0, 2);
  limit_ = outer;
  unreached_ = 0;
  Node& node = tree_[index];
  if (!leads_back_ && (is_full() || memory_.is_exhausted())) {
    node.weight = 0;  // the walk ended inside it, so it may be a cycle all the same
    return 0;
  }
  node.counted = true;
  if (is_container(type.form) && !leads_back_) return index;
  node.keeping = leads_back_ ? Keeping::garbage : Keeping::native;
  node.items = 1;
  return index;
}

}  // namespace oomcast::heap
