#include "agent/sources/python/heap/roots.h"

#include <algorithm>

#include "agent/sources/python/heap/containers.h"

namespace oomcast::heap {
namespace {

struct Frame {
  Address address = 0;
  Address function = 0;
  bool own = false;
};

// A comprehension or a lambda counts as part of the function that it is in.
std::vector<Frame> all_frames(Reader& reader, Address interpreter) {
  constexpr size_t kMostThreads = 2048;
  constexpr size_t kMostFrames = 16'384;
  const bl_layout& at = reader.target.layout;
  std::vector<Frame> frames;
  Address thread = reader.memory.get(interpreter + at.threads);
  for (size_t i = 0; thread != 0 && i < kMostThreads && frames.size() < kMostFrames; ++i) {
    Address function = 0;
    for (const Address frame : reader.frames_of_thread(thread)) {
      const Code* code = reader.code(reader.code_of_frame(frame));
      if (code == nullptr) continue;
      if (function == 0 || !reader.text(code->name).ends_with("comp>")) function = code->name;
      frames.push_back({frame, function, code->own});
    }
    thread = reader.memory.get(thread + at.next_thread);
  }
  return frames;
}

// Most of what the collector tracks is an inner part of something else, and names nothing.
bool could_be_holder(Address object, const Type& type, Reader& reader, const Modules& modules) {
  constexpr uint64_t kFewestItems = 32;
  if (type.form == Form::function)
    return modules.is_own_dict(reader.memory.get(object + reader.layout.function_globals));
  if (type.form == Form::list) return length_of(reader, object, type.form) >= kFewestItems;
  return (type.is_class && type.form != Form::type) || type.is_exception;
}

}  // namespace

Step start_in(const Module& module) {
  return {.scope = Scope::global, .own = module.own, .owner = module.name};
}

void walk_own_code(Walk& walk, Reader& reader, Address interpreter,
                   const std::vector<Module>& modules) {
  for (const Module& module : modules) walk.skip(module.dict);
  std::set<Address> added;  // a module can have two names
  for (const Module& module : modules) {
    if (module.own && added.insert(module.dict).second)
      walk.add_variables(module.dict, start_in(module));
  }
  const std::vector<Frame> frames = all_frames(reader, interpreter);
  // A name from the user's code is better than one from a library's, however long it is.
  for (const bool own : {true, false}) {
    for (const Frame& frame : frames) {
      if (frame.own == own) walk.add_frame(0, frame.address, frame.function);
    }
    walk.follow_attributes();
  }
  if (const auto found = std::ranges::find_if(modules, &Module::is_atexit); found != modules.end())
    walk.add_exit_callbacks(interpreter, found->name);
}

// A generation is the head of a circular list, a threshold and a count. A list's links lie in
// front of each object, and new objects go at its end.
void walk_unreached(Walk& walk, Reader& reader, const Modules& modules, Address interpreter,
                    int32_t& fewest_young) {
  constexpr uint64_t kGenerationBytes = 24;
  constexpr uint64_t kMostObjects = 3000;
  constexpr size_t kMostNodesOfGeneration = 20'000;
  Memory& memory = reader.memory;
  // A list's newest objects soon go, so its end as the census first read it may lead nowhere now.
  memory.forget_pages();
  const bool collects = is_collector_enabled(reader, interpreter);
  const Slots generations{interpreter + reader.target.layout.gc + reader.layout.generations,
                          kGenerationBytes, 3};
  for (uint64_t i = 0; i < generations.count; ++i) {
    const Address head = generations.at(i);
    const size_t limit = walk.tree().size() + kMostNodesOfGeneration;
    std::vector<uint32_t> found;
    std::vector<std::pair<Address, const Type*>> containers;
    uint64_t read = 0;
    Address link = reader.reference(head + kWord);
    for (; link != head && link != 0 && read < kMostObjects && walk.tree().size() < limit; ++read) {
      const Address object = link + 2 * kWord;
      const Type* type = walk.has_seen(object) ? nullptr : walk.type_of(object);
      if (type != nullptr && could_be_holder(object, *type, reader, modules)) {
        found.push_back(walk.add_unreached(object, *type));
      } else if (!collects && type != nullptr &&
                 (type->form == Form::dict || type->form == Form::list)) {
        containers.emplace_back(object, type);
      }
      link = reader.reference(link + kWord);
    }
    // With the collector off, plain containers that are part of nothing above can be cycles too.
    for (const auto& [object, type] : containers) {
      if (walk.tree().size() >= limit) break;
      const uint32_t node = walk.add_unreached(object, *type);
      if (node == 0) continue;
      walk.tree()[node].counted = walk.tree()[node].keeping == Keeping::garbage;
      if (walk.tree()[node].counted) found.push_back(node);
    }
    // Only the youngest generation counts its objects, so only there can the rest be estimated.
    if (i > 0) continue;
    const int32_t young = std::max(memory.get<int32_t>(head + 20), 0);
    fewest_young = std::min(fewest_young, std::max(young - static_cast<int32_t>(read), 0));
    if (link == head || link == 0) continue;
    const auto count = static_cast<float>(young - fewest_young);
    for (const uint32_t node : found) {
      if (node != 0) walk.tree()[node].weight = std::max(count / static_cast<float>(read), 1.F);
    }
  }
}

bool is_collector_enabled(Reader& reader, Address interpreter) {
  const bl_layout& at = reader.target.layout;
  return reader.memory.get<int32_t>(interpreter + at.gc + at.gc_enabled) != 0;
}

}  // namespace oomcast::heap
