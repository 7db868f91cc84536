#include "agent/sources/python/heap/code_names.h"

#include <algorithm>
#include <utility>

namespace oomcast::heap {
namespace {

constexpr uint64_t kMostNamesRead = 1024;  // of one tuple or dict
constexpr size_t kMostNames = 50'000;
constexpr int kDeepest = 4;
constexpr Address kMroAt = 344;  // in PyTypeObject, from 3.10 to 3.14

void for_each_in(Memory& memory, const Slots& slots, const auto& visit) {
  for (uint64_t i = 0; i < std::min(slots.count, kMostNamesRead) && !memory.is_exhausted(); ++i)
    visit(memory.get(slots.at(i)));
}

}  // namespace

// A constant is a string, the code of an inner function, or a tuple such as a call's keywords.
void CodeNames::add_constant(Address constant, int depth) {
  if (depth > kDeepest || names_.size() > kMostNames || read_.size() > kMostNames) return;
  if (const std::string& text = reader_.text(constant); !text.empty()) {
    names_.insert(text);
  } else if (reader_.memory.get(constant + kTypeAt) == reader_.target.code_type) {
    add_code(constant, depth);
  } else if (read_.insert(constant).second) {
    for_each_in(reader_.memory, reader_.tuple_items(constant),
                [&](Address item) { add_constant(item, depth + 1); });
  }
}

// In every version, co_consts is the field before co_names.
void CodeNames::add_code(Address code, int depth) {
  if (!read_.insert(code).second) return;
  const Address names = code + reader_.layout.names;
  for (const Address field : {names, names - kWord}) {
    for_each_in(reader_.memory, reader_.tuple_items(reader_.memory.get(field)),
                [&](Address item) { add_constant(item, depth + 1); });
  }
}

// A decorator keeps the method in its closure, and classmethod and property in their first field.
void CodeNames::add_function(Address function, int depth) {
  Memory& memory = reader_.memory;
  if (depth > kDeepest || read_.size() > kMostNames || !read_.insert(function).second) return;
  const std::string type =
      memory.c_string(memory.get(memory.get(function + kTypeAt) + kTypeNameAt));
  if (type == "function") {
    add_constant(memory.get(function + reader_.layout.function_code), 0);
    for_each_in(memory, reader_.tuple_items(memory.get(function + reader_.layout.function_closure)),
                [&](Address cell) { add_function(memory.get(cell + kHeaderBytes), depth + 1); });
  } else if (type == "classmethod" || type == "staticmethod" || type == "property") {
    add_function(memory.get(function + kHeaderBytes), depth + 1);
  }
}

void CodeNames::add_methods(Address type) {
  for_each_in(reader_.memory, reader_.dict_entries(reader_.memory.get(type + kTypeDictAt)).values,
              [&](Address value) { add_function(value); });
}

// The cheapest places come first, and the search ends at the first that has the name.
bool CodeNames::has(const std::string& name, Address type) {
  const auto add_read_code = [&](bool own) {
    for (const auto& [address, code] : reader_.codes()) {
      if (code.own == own) add_code(address);
    }
  };
  if (!std::exchange(has_own_code_, true)) add_read_code(true);
  for_each_in(reader_.memory, reader_.tuple_items(reader_.memory.get(type + kMroAt)),
              [&](Address base) {
                if (!names_.contains(name) && classes_.insert(base).second) add_methods(base);
              });
  if (!names_.contains(name) && !std::exchange(has_running_code_, true)) add_read_code(false);
  return names_.contains(name);
}

}  // namespace oomcast::heap
