// The modules that a process has imported, and which of them are the user's.
#pragma once

#include <map>
#include <set>

#include "agent/sources/python/heap/reader.h"

namespace oomcast::heap {

struct Module {
  Address name = 0;
  Address dict = 0;
  bool own = false;
  bool is_atexit = false;
};

// Kept from one census to the next, since a module is examined only once.
class Modules {
 public:
  // Reads sys.modules. Empty if the interpreter has none, as while it starts or exits.
  std::vector<Module> read(Reader& reader, Address interpreter);

  [[nodiscard]] bool is_own_name(const std::string& module) const {
    return own_names_.contains(module);
  }
  [[nodiscard]] bool is_own_dict(Address dict) const { return own_dicts_.contains(dict); }

 private:
  Module examine(Reader& reader, Address name, Address module);

  std::unordered_map<Address, Module> known_;
  std::set<std::string, std::less<>> libraries_;  // top-level packages
  // In a spawned process these two are one module, which is examined under one name only.
  std::set<std::string> own_names_{"__main__", "__mp_main__"};
  std::set<Address> own_dicts_;
};

}  // namespace oomcast::heap
