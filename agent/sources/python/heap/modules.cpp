#include "agent/sources/python/heap/modules.h"

#include <algorithm>

#include "agent/sources/python/stack.h"

namespace oomcast::heap {
namespace {

constexpr uint64_t kMostModules = 30'000;

}  // namespace

Module Modules::examine(Reader& reader, Address name, Address module) {
  Module found{name, reader.memory.get(module + kHeaderBytes)};
  const std::string& text = reader.text(name);
  found.is_atexit = text == "atexit";
  const std::string package = text.substr(0, text.find('.'));
  if (libraries_.contains(package)) return found;
  const std::string& file = reader.text(reader.find_early(found.dict, "__file__"));
  const bool is_main = text == "__main__" || text == "__mp_main__";
  found.own = is_main || (file.starts_with('/') && file.ends_with(".py") && is_own_file(file));
  if (found.own) {
    own_names_.insert(text);
    own_dicts_.insert(found.dict);
  } else if (text == package && !file.empty()) {
    libraries_.insert(package);
  }
  return found;
}

std::vector<Module> Modules::read(Reader& reader, Address interpreter) {
  Memory& memory = reader.memory;
  const HeapLayout& layout = reader.layout;
  const Address offset = layout.modules_published == 0
                             ? layout.modules
                             : memory.get(reader.target.runtime + layout.modules_published);
  const auto [names, values] = reader.dict_entries(memory.get(interpreter + offset));
  if (known_.size() > kMostModules) *this = {};
  std::vector<Module> modules;
  for (uint64_t i = 0; i < std::min(values.count, kMostModules); ++i) {
    const Address module = memory.get(values.at(i));
    if (module == 0) continue;
    const auto [entry, added] = known_.try_emplace(module);
    if (added) entry->second = examine(reader, memory.get(names.at(i)), module);
    modules.push_back(entry->second);
  }
  return modules;
}

}  // namespace oomcast::heap
