#include "agent/launch/siblings.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "agent/launch/output_names.h"
#include "agent/sources/procfs/environment.h"

namespace oomcast {
namespace {

// The file starts with one more than the number of kills in the last summary, or with 0 before the
// first. A Task for each `run` follows. The first byte is locked while the file is changed, and the
// first byte of a Task for as long as that task runs.
using Told = int64_t;
constexpr off_t kFirstTask = sizeof(Told);
constexpr off_t kTaskBytes = sizeof(Siblings::Task);
constexpr off_t kMostTasks = 1024;

// With F_OFD_GETLK, returns whether another process holds the lock.
bool lock(const Fd& file, int command, short type, off_t at) {
  flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = at, .l_len = 1};
  return fcntl(file.get(), command, &range) == 0 &&
         (command != F_OFD_GETLK || range.l_type != F_UNLCK);
}

std::vector<Siblings::Task> running_tasks(const Fd& file) {
  std::vector<Siblings::Task> tasks;
  Siblings::Task task;
  for (off_t at = kFirstTask;
       at < kMostTasks * kTaskBytes && pread(file.get(), &task, kTaskBytes, at) == kTaskBytes;
       at += kTaskBytes) {
    if (lock(file, F_OFD_GETLK, F_WRLCK, at)) tasks.push_back(task);
  }
  return tasks;
}

// Locked. The last task removes the file, which may happen between the opening and the locking.
Fd open_locked(const std::string& path) {
  for (int tries = 0; tries < 3; ++tries) {
    Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    struct stat node {};
    if (!file || fstat(file.get(), &node) != 0 || node.st_uid != geteuid() ||
        !S_ISREG(node.st_mode) || !lock(file, F_OFD_SETLKW, F_WRLCK, 0))
      break;
    if (fstat(file.get(), &node) == 0 && node.st_nlink == 1) return file;
  }
  return Fd();
}

}  // namespace

Siblings::Siblings(int32_t supervisor, int32_t witness) {
  const std::string text = read_or_empty("/proc/self/environ");
  const Environment environment(text);
  const auto job = environment.number("SLURM_JOB_ID");
  const auto number = environment.number("SLURM_PROCID");
  if (!job || !number || environment.number("SLURM_STEP_NUM_TASKS") == 1) return;
  const Task self{*number, supervisor, getpid(), witness};
  self_ = self;
  std::string node(environment.text("SLURMD_NODENAME"));
  if (node.empty() || has_substring(node, "/")) node = short_host_name();
  path_ = fmt::format("/tmp/oomcast-{}-{}-{}.{}", geteuid(), node, *job,
                      environment.number("SLURM_STEP_ID").value_or(-1));
  Fd file = open_locked(path_);
  if (!file) return;
  const std::vector<Task> running = running_tasks(file);
  // Two commands that one batch script has started have the same number, and are not one job.
  if (std::ranges::count(running, self_.number, &Task::number) > 0 ||
      (running.empty() && ftruncate(file.get(), 0) != 0))
    return;
  own_record_ = std::max(lseek(file.get(), 0, SEEK_END), kFirstTask);
  if (pwrite(file.get(), &self, kTaskBytes, own_record_) != kTaskBytes ||
      !lock(file, F_OFD_SETLK, F_WRLCK, own_record_))
    return;
  lock(file, F_OFD_SETLK, F_UNLCK, 0);
  file_ = std::move(file);
}

std::vector<Siblings::Task> Siblings::others() const {
  return file_ ? running_tasks(file_) : std::vector<Task>();
}

bool Siblings::is_first(const std::vector<Task>& others) const {
  return std::ranges::none_of(others, [&](const Task& task) { return task.number < self_.number; });
}

bool Siblings::leave(bool failed, size_t kills) {
  const Fd file = std::exchange(file_, Fd());
  if (!file || !lock(file, F_OFD_SETLKW, F_WRLCK, 0)) return true;
  lock(file, F_OFD_SETLK, F_UNLCK, own_record_);
  const bool last = running_tasks(file).empty();
  const Told now = static_cast<Told>(kills) + 1;
  Told told = 0;
  const bool prints = pread(file.get(), &told, sizeof(told), 0) < 0 ||
                      (now > told && (last || (failed && kills > 0)));
  if (prints) std::ignore = pwrite(file.get(), &now, sizeof(now), 0);
  if (last) unlink(path_.c_str());
  lock(file, F_OFD_SETLK, F_UNLCK, 0);
  return prints;
}

}  // namespace oomcast
