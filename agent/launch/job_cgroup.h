// A child cgroup that enforces a memory limit on one command.
#pragma once

#include <memory>
#include <string>

#include "agent/base/error.h"
#include "agent/sources/cgroupfs/mount.h"

namespace oomcast {

// Moves the calling process into the cgroup at this folder.
Result<> enter_cgroup(const std::filesystem::path& folder);

class JobCgroup {
 public:
  // Makes it below the caller's own cgroup, with no swap, and removes the empty ones that earlier
  // runs have left there. The error says why that is not allowed.
  static Result<std::unique_ptr<JobCgroup>> make(int64_t limit);
  JobCgroup() = default;
  JobCgroup(const JobCgroup&) = delete;
  JobCgroup& operator=(const JobCgroup&) = delete;
  // It stays while processes that the command left behind are in it.
  ~JobCgroup();

  // Moves the calling process in.
  [[nodiscard]] Result<> enter() const;
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  Result<> delegate_memory(const std::filesystem::path& own);

  std::string path_;
  std::filesystem::path folder_;
  std::filesystem::path watcher_folder_;  // on v2, the sibling cgroup that the caller moves to
};

}  // namespace oomcast
