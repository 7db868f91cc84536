#include "agent/launch/loading_room.h"

#include <malloc.h>

#include <algorithm>

#include "agent/base/file.h"
#include "agent/base/log.h"
#include "agent/launch/job_cgroup.h"
#include "agent/sources/cgroupfs/cgroupfs.h"
#include "agent/sources/cgroupfs/own_cgroup.h"

namespace oomcast {
namespace {

constexpr int64_t kAmpleRoom = int64_t{4} << 30;  // loading takes under 1% of this
constexpr int64_t kLeastRoom = int64_t{128} << 20;

// The least that is left under any limit at or above the cgroup, up to kAmpleRoom.
int64_t least_room_above(const MemoryMount& mount, const std::string& cgroup) {
  int64_t room = kAmpleRoom;
  for (std::string level = cgroup;; level = parent_cgroup(level)) {
    const auto domain = read_cgroup(mount, level.empty() ? "/" : level, {}).value_or(std::nullopt);
    if (domain) room = std::min(room, domain->headroom());
    if (level.empty()) return room;
  }
}

}  // namespace

LoadingRoom::LoadingRoom() {
  const auto mount = find_memory_mount(read_or_empty("/proc/self/mountinfo"));
  const std::string own = own_cgroup();
  const auto own_folder = mount ? mount->folder_of(own) : std::nullopt;
  if (!mount || !own_folder) return;
  const int64_t room = least_room_above(*mount, own);
  // On cgroup v2, only the root can hold a process as well as children with limits.
  for (std::string level = own; room < kAmpleRoom && !level.empty();) {
    level = parent_cgroup(level);
    const auto folder = mount->folder_of(level.empty() ? "/" : level);
    if (folder && least_room_above(*mount, level) == kAmpleRoom && enter_cgroup(*folder)) {
      own_folder_ = *own_folder;
      return;
    }
  }
  is_enough_ = room >= kLeastRoom;
}

LoadingRoom::~LoadingRoom() {
  malloc_trim(0);  // returns the memory that held the kernel's BTF
  if (const auto back = own_folder_.empty() ? Result<>() : enter_cgroup(own_folder_); !back)
    log::warning("the watcher stays outside the job's cgroup: " + back.error().cause);
}

}  // namespace oomcast
