// The readings that come from /proc.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "agent/base/error.h"
#include "agent/sources/procfs/kept_files.h"
#include "agent/sources/procfs/page_lists.h"

namespace oomcast {

class Procfs {
 public:
  explicit Procfs(std::filesystem::path root = "/proc") : root_(std::move(root)) {}

  // Fails unless the PIDs in it are those that this process knows.
  [[nodiscard]] Result<> check_own_namespace() const;

  // These two take the target's mmap lock, so call them once per process, not per sample.
  Result<> read_frameworks(int32_t pid, ProcessFacts& facts) const;
  // Sets program, command, rank and the Slurm ids. False if the process is gone or in mid-exec.
  bool read_program(int32_t pid, ProcessFacts& facts, SlurmJob& job) const;

  // The /dev/shm of the process's own mount namespace, if that is a tmpfs with a size.
  [[nodiscard]] std::optional<DomainSample> read_shm(int32_t pid) const;

  [[nodiscard]] Result<DomainReading> read_host() const;
  [[nodiscard]] std::optional<int64_t> swappiness() const;
  [[nodiscard]] std::string boot_id() const;
  [[nodiscard]] int64_t oom_kills() const;
  [[nodiscard]] int64_t own_rss() const;
  [[nodiscard]] bool catches(int32_t pid, int signal) const;

  [[nodiscard]] std::filesystem::path of(int32_t pid) const { return root_ / std::to_string(pid); }

 private:
  std::filesystem::path root_;
};

// The host without its counts of events. `proc` are the files of /proc.
Result<DomainReading> read_meminfo(KeptFiles& proc);

// MemAvailable leaves out the unmapped parts of huge pages, though the kernel frees them before it
// kills. Other killers go by MemAvailable, so the room that they leave stays what it was.
void leave_out_unmapped(const PageLists& lists, DomainSample& host);

}  // namespace oomcast
