// The `oomcast run` of each task of a Slurm step on one node. Each watches the whole step, and they
// agree through a small file on which of them speaks.
#pragma once

#include <optional>
#include <vector>

#include "agent/base/file.h"

namespace oomcast {

class Siblings {
 public:
  // The processes of one `oomcast run`.
  struct Task {
    int32_t number = 0;
    int32_t supervisor = 0;
    int32_t watcher = 0;
    int32_t witness = 0;
  };

  // Without arguments, outside a Slurm step, or if the file cannot be used, there are never any
  // others.
  Siblings() = default;
  Siblings(int32_t supervisor, int32_t witness);

  // Those of other tasks that are running now.
  [[nodiscard]] std::vector<Task> others() const;

  // Whether this task has the lowest number among `others`.
  [[nodiscard]] bool is_first(const std::vector<Task>& others) const;

  // Ends this task's part, and returns whether it prints the summary. The last task does, unless
  // another has. One that has failed does at once if there are `kills` that no summary has had.
  bool leave(bool failed, size_t kills);

 private:
  std::string path_;
  Fd file_;
  Task self_;
  off_t own_record_ = 0;
};

}  // namespace oomcast
