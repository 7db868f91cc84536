// Files of "name value" lines: meminfo, vmstat, memory.stat.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "agent/base/error.h"

namespace oomcast {

class Counters {
 public:
  // Values marked kB become bytes. Each name in `required` must be there.
  static Result<Counters> parse(std::string_view text,
                                std::initializer_list<std::string_view> required = {});
  static Result<Counters> read(const std::filesystem::path& path,
                               std::initializer_list<std::string_view> required = {});

  // 0 for a counter that this kernel does not have.
  [[nodiscard]] int64_t operator[](std::string_view name) const;

 private:
  std::map<std::string, int64_t, std::less<>> values_;
};

}  // namespace oomcast
