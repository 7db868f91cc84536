// Files of "name value" lines: meminfo, vmstat, memory.stat.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/error.h"
#include "agent/sources/procfs/kept_files.h"

namespace oomcast {

class Counters {
 public:
  // Values marked kB become bytes. Each name in `required` must be there.
  static Result<Counters> parse(std::string_view text,
                                std::initializer_list<std::string_view> required = {});
  static Result<Counters> read(const std::filesystem::path& path,
                               std::initializer_list<std::string_view> required = {});
  static Result<Counters> read(KeptFiles& files, const char* name,
                               std::initializer_list<std::string_view> required) {
    const auto text = files.read(name);
    if (!text) return tl::unexpected(text.error());
    auto counters = parse(*text, required);
    if (!counters) return fail_in(files.path_of(name), counters.error());
    return counters;
  }

  // 0 for a counter that this kernel does not have.
  [[nodiscard]] int64_t operator[](std::string_view name) const { return find(name).value_or(0); }
  [[nodiscard]] std::optional<int64_t> find(std::string_view name) const;

  // Pages that were evicted and read again. `prefix` is "total_" on cgroup v1.
  [[nodiscard]] int64_t refaults(const std::string& prefix = "") const;

 private:
  // Names stay in the text, because these files are read every second.
  struct Line {
    size_t start = 0;
    size_t name_size = 0;
    int64_t value = 0;
  };

  std::string text_;
  std::vector<Line> lines_;
};

}  // namespace oomcast
