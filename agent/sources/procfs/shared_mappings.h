// The shared mappings in a /proc/PID/maps, and the tmpfs mounts in a /proc/PID/mountinfo.
//
// Pinned memory is a shared anonymous mapping, which the kernel backs with an unlinked "dev/zero"
// (mm/shmem.c). NVIDIA's driver pins it without mlock (os-mlock.c), and PyTorch keeps freed blocks
// for reuse (CachingHostAllocator.h).
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace oomcast {

struct FileId {
  uint64_t device = 0;
  uint64_t inode = 0;

  auto operator<=>(const FileId&) const = default;  // NOLINT(modernize-use-nullptr)
};

// The mapped bytes of each file, by its kind.
struct SharedMappings {
  std::map<FileId, int64_t> anonymous;  // MAP_SHARED | MAP_ANONYMOUS, as cudaHostAlloc makes them
  std::map<FileId, int64_t> tensors;
  std::map<FileId, int64_t> others;
  bool gpu = false;  // a device of a GPU driver is mapped
};

SharedMappings parse_shared_mappings(std::string_view maps);

// Whether PyTorch gives such a name to the file that holds a shared tensor.
bool is_tensor_file(std::string_view name);

struct TmpfsMount {
  uint64_t device = 0;
  std::string folder;
};

// Those that are writable.
std::vector<TmpfsMount> parse_tmpfs_mounts(std::string_view mountinfo);

}  // namespace oomcast
