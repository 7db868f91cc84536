// Loading the probes takes about 35 MiB for a moment, and the kernel charges their maps for good to
// the cgroup that they were loaded in. Under a tight limit, that memory would be the job's.
#pragma once

#include <filesystem>

namespace oomcast {

// While it exists, this process is in the nearest cgroup above its own that has ample room.
class LoadingRoom {
 public:
  LoadingRoom();
  LoadingRoom(const LoadingRoom&) = delete;
  LoadingRoom& operator=(const LoadingRoom&) = delete;
  ~LoadingRoom();

  // False if the process may not move, and loading could reach the limit where it is.
  [[nodiscard]] bool is_enough() const { return is_enough_; }

 private:
  std::filesystem::path own_folder_;  // empty unless the process has moved
  bool is_enough_ = true;
};

}  // namespace oomcast
