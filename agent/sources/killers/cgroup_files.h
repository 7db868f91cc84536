// Reads the files of cgroups that other killers measure, and that have no limit to make them
// domains.
#pragma once

#include "agent/base/file.h"
#include "agent/sources/cgroupfs/mount.h"
#include "agent/sources/procfs/counters.h"

namespace oomcast {

class CgroupFiles {
 public:
  [[nodiscard]] bool is_v2() const { return mount_ && mount_->v2; }

  // Empty if the file cannot be read.
  [[nodiscard]] std::string read(std::string_view cgroup, const char* name) const {
    const auto folder = mount_ ? mount_->folder_of(cgroup) : std::nullopt;
    return folder ? read_or_empty(*folder / name) : "";
  }

  [[nodiscard]] Result<Counters> memory_stat(std::string_view cgroup) const {
    return Counters::parse(read(cgroup, "memory.stat"), {is_v2() ? "anon" : "total_rss"});
  }

 private:
  std::optional<MemoryMount> mount_ = find_memory_mount(read_or_empty("/proc/self/mountinfo"));
};

}  // namespace oomcast
