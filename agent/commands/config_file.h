// A config file sets flags by name, one "name = value" a line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/base/error.h"

namespace oomcast {

struct Setting {
  size_t line = 0;
  std::string name;  // as the flag, without the dashes
  std::vector<std::string> values;
};

// Errors start with the line number.
Result<std::vector<Setting>> parse_config(std::string_view text);

}  // namespace oomcast
