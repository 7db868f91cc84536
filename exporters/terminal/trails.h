// The past of each process and domain, as sparklines on one time axis: since the first status.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "exporters/terminal/status.h"

namespace oomcast::terminal {

class Trails {
 public:
  // Forgets what is not in `status`. A repeated sample is ignored.
  void add(const Status& status);

  // Empty before the second sample. A process's is of its RSS plus the pages that it has copied,
  // since copying leaves RSS as it is.
  [[nodiscard]] std::string sparkline(const Process& process, size_t cells) const;
  [[nodiscard]] std::string sparkline(const Domain& domain, size_t cells) const;

  [[nodiscard]] double seconds() const { return last_ - first_; }

 private:
  struct Point {
    double time = 0;
    double peak = 0;  // until the next point
  };

  [[nodiscard]] std::string draw(const std::string& key, size_t cells) const;

  std::map<std::string, std::vector<Point>> trails_;
  double first_ = 0;
  double last_ = 0;
  size_t samples_ = 0;
};

}  // namespace oomcast::terminal
