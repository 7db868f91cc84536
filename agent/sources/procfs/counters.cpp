#include "agent/sources/procfs/counters.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/base/file.h"
#include "agent/base/text.h"

namespace oomcast {

Result<Counters> Counters::parse(std::string_view text,
                                 std::initializer_list<std::string_view> required) {
  constexpr uint64_t kLargest = uint64_t{1} << 60;  // "unlimited" must not overflow a sum
  Counters counters;
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    const auto words = split(line, ' ');
    const auto value = words.size() >= 2 ? parse_number<uint64_t>(words[1]) : std::nullopt;
    if (!value) {
      return fail(fmt::format("line {}: expected a name and a number, found '{}'", number, line));
    }
    std::string_view name = words[0];
    if (name.ends_with(':')) name.remove_suffix(1);
    const uint64_t unit = words.back() == "kB" ? 1024 : 1;
    counters.values_.emplace(name, std::min(*value, kLargest / unit) * unit);
  }
  for (const std::string_view name : required) {
    if (!counters.values_.contains(name)) return fail(fmt::format("no '{}' line", name));
  }
  return counters;
}

Result<Counters> Counters::read(const std::filesystem::path& path,
                                std::initializer_list<std::string_view> required) {
  const auto text = read_file(path);
  if (!text) return tl::unexpected(text.error());
  auto counters = parse(*text, required);
  if (!counters) return fail_in(path.string(), counters.error());
  return counters;
}

int64_t Counters::operator[](std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? 0 : found->second;
}

}  // namespace oomcast
