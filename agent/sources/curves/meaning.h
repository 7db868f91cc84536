// What the figures of the chosen memory column stand for, as far as the rest of the log tells.
#pragma once

#include "agent/sources/curves/table.h"

namespace oomcast::curves {

struct Meaning {
  std::optional<double> total;    // the bytes that a percentage is of
  bool may_be_of_cgroup = false;  // a percentage that is not known to be of the host
  std::vector<std::string> notes;
};

Meaning meaning_of(const Table& table, size_t time_column, size_t memory_column);

}  // namespace oomcast::curves
