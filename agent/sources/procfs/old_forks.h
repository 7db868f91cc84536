// Measures how much a fork that is older than the first sample still shares. Without that, a job
// that is attached to would have its trainer's memory counted again in each of its workers.
#pragma once

#include <map>
#include <vector>

#include "agent/model/snapshot.h"

namespace oomcast {

class OldForks {
 public:
  // Sets `inherited` where the source has not. Only the first call reads anything.
  void update(std::vector<ProcessSample>& processes);

 private:
  std::optional<std::map<ProcessKey, int64_t>> shared_;
};

}  // namespace oomcast
