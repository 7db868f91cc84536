#include "agent/sources/procfs/counters.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/base/file.h"
#include "agent/base/text.h"

namespace oomcast {
namespace {

// `rest` is a line after its name.
std::optional<int64_t> value_in(std::string_view rest) {
  constexpr uint64_t kLargest = uint64_t{1} << 60;  // "unlimited" must not overflow a sum
  rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
  const auto value = parse_number<uint64_t>(rest.substr(0, rest.find(' ')));
  if (!value) return std::nullopt;
  const uint64_t unit = rest.ends_with(" kB") ? 1024 : 1;
  return std::min(*value, kLargest / unit) * unit;
}

}  // namespace

Result<Counters> Counters::parse(std::string_view text,
                                 std::initializer_list<std::string_view> required) {
  const auto lines = split(text, '\n');
  Counters counters;
  counters.text_ = text;
  counters.lines_.reserve(lines.size());
  for (const std::string_view line : lines) {
    const std::string_view name = line.substr(0, line.find(' '));
    const auto value = value_in(line.substr(name.size()));
    if (!value) {
      return fail(fmt::format("line {}: expected a name and a number, found '{}'",
                              counters.lines_.size() + 1, line));
    }
    counters.lines_.push_back({static_cast<size_t>(line.data() - text.data()),
                               name.size() - (name.ends_with(':') ? 1 : 0), *value});
  }
  for (const std::string_view name : required) {
    if (!counters.find(name)) return fail(fmt::format("no '{}' line", name));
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

std::optional<int64_t> Counters::find(std::string_view name) const {
  for (const Line& line : lines_) {
    if (std::string_view(text_.data() + line.start, line.name_size) == name) return line.value;
  }
  return std::nullopt;
}

// Before 5.9 there was one counter for file pages only, and cgroup v1 had none before 6.0. A major
// fault reads at least one page.
int64_t Counters::refaults(const std::string& prefix) const {
  if (const auto of_files = find(prefix + "workingset_refault_file"))
    return *of_files + (*this)[prefix + "workingset_refault_anon"];
  return find(prefix + "workingset_refault").value_or((*this)[prefix + "pgmajfault"]);
}

}  // namespace oomcast
