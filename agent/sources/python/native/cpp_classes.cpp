#include "agent/sources/python/native/cpp_classes.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

#include "agent/base/text.h"

namespace oomcast::heap {
namespace {

constexpr size_t kLongestMangled = 400;
// A substitution repeats an earlier part, so a name's length can double with every two of them.
constexpr size_t kMostSubstitutions = 24;

size_t substitutions_in(std::string_view mangled) {
  size_t count = 0;
  for (size_t at = 0; (at = mangled.find('S', at)) != std::string_view::npos;) {
    const size_t end = mangled.find_first_not_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", ++at);
    count += end != std::string_view::npos && mangled[end] == '_' ? 1 : 0;
  }
  return count;
}

}  // namespace

// The offset of the whole object and the type_info precede a table. The type_info has a table of
// its own, and then the name.
const std::string& CppClasses::of_table(Address table) {
  const auto in_library = [&](Address at) {
    return memory_.kind_at(at) == Region::Kind::extension;
  };
  if (table % kWord != 0 || !in_library(table)) table = 0;
  const auto [entry, added] = names_.try_emplace(table);
  if (!added || table == 0 || memory_.region_at(table)->executable) return entry->second;
  const Address info = memory_.get(table - kWord);
  if (memory_.get(table - 2 * kWord) != 0 || !in_library(info)) return entry->second;
  const Address name = memory_.get(info + kWord);
  if (!in_library(name) || memory_.region_at(name)->writable) return entry->second;
  entry->second = memory_.c_string(name, kLongestMangled);
  if (entry->second.starts_with('*')) entry->second.erase(0, 1);  // it marks a file's own class
  return entry->second;
}

std::string readable_class(const std::string& mangled) {
  if (mangled.size() < 3 || substitutions_in(mangled) > kMostSubstitutions) return "";
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), std::free);
  std::string name = text ? text.get() : "";
  if (name.starts_with("std::_Sp_counted") || has_substring(name, "::__shared_ptr_"))
    name.erase(0, name.find('<') + 1);
  constexpr std::string_view kUnnamed = "(anonymous namespace)::";
  for (size_t at = 0; (at = name.find(kUnnamed)) != std::string::npos;)
    name.erase(at, kUnnamed.size());
  return name.substr(0, name.find_first_of("<(,*[ "));
}

uint64_t element_bytes(std::string_view mangled) {
  constexpr std::string_view kTemplate = "BufferI";
  const size_t at = mangled.find(kTemplate);
  if (at == std::string_view::npos) return 0;
  const std::string_view element = mangled.substr(at + kTemplate.size());
  const auto is_among = [&](std::string_view codes) { return element.find_first_of(codes) == 0; };
  if (is_among("abch")) return 1;
  if (is_among("st") || element.starts_with("N5Eigen")) return 2;
  return is_among("fij") ? 4 : is_among("dlmxy") ? 8 : 0;
}

}  // namespace oomcast::heap
