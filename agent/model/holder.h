// A Python object that keeps the memory by which a process grows.
#pragma once

#include <optional>

#include "agent/model/census.h"
#include "agent/model/identity.h"

namespace oomcast {

struct Holder {
  ProcessRef process;
  HeldObjects objects;
  int64_t items = 0;
  double items_per_second = 0;
  // Empty where the sizes cannot be read. The holder is then named because its count follows the
  // growth.
  std::optional<double> bytes;
  std::optional<double> bytes_per_second;
  // How many processes of this role grow alike, such as all ranks. The figures above are of one.
  int32_t processes = 1;
  std::optional<double> share;  // of the diagnosed growth, in all of those processes together
};

// What the censuses of one `oomcast blame` found.
struct HolderFindings {
  std::vector<Holder> holders;  // likeliest first
  double growth = 0;            // of the processes meanwhile, in bytes
  bool read = false;            // a heap has been read
  bool complete = false;        // and its libraries have been searched too
  bool gc_enabled = true;
  std::string problem;  // why a heap could not be read
};

}  // namespace oomcast
