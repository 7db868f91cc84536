// The exit statuses of a job's ranks, which their launcher replaces with one of its own.
// The kernel tells them to a process other than the parent from Linux 6.15 on.
#pragma once

#include <map>

#include "agent/base/file.h"
#include "agent/model/identity.h"

namespace oomcast {

class RankExits {
 public:
  // Call once a sample. When new ranks appear, those that have exited are forgotten.
  void follow(const std::vector<ProcessState>& processes);

  [[nodiscard]] bool any_exited_with(int status) const;

 private:
  std::map<ProcessKey, Fd> ranks_;
};

}  // namespace oomcast
