#include "agent/launch/job_cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/sources/cgroupfs/own_cgroup.h"

namespace oomcast {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "oomcast-run-";

Result<> set(const fs::path& file, std::string_view value) {
  const Fd fd(open(file.c_str(), O_WRONLY | O_CLOEXEC));
  if (!fd) return fail_errno(file.string(), errno);
  const auto written = write_all(fd.get(), value);
  return written ? written : fail_in(file.string(), written.error());
}

Result<> make_folder(const fs::path& folder) {
  rmdir(folder.c_str());  // may be left from an earlier process with this PID
  if (mkdir(folder.c_str(), 0755) == 0) return {};
  return fail_errno("cannot make a cgroup in " + folder.parent_path().string(), errno);
}

// The kernel refuses to remove one that still holds a process.
void remove_abandoned(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator next(parent, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    const std::string name = next->path().filename();
    if (!name.starts_with(kPrefix)) continue;
    const std::string_view rest = std::string_view(name).substr(kPrefix.size());
    const auto pid = parse_number<int32_t>(rest.substr(0, rest.find('-')));
    if (pid > 0 && kill(*pid, 0) != 0 && errno == ESRCH) rmdir(next->path().c_str());
  }
}

}  // namespace

Result<> enter_cgroup(const fs::path& folder) {
  return set(folder / "cgroup.procs", "0");
}

// The children of a v2 cgroup can have limits only while it holds no process itself. If the caller
// is its only process, the caller moves to a child cgroup. No other process is ever moved.
Result<> JobCgroup::delegate_memory(const fs::path& own) {
  const fs::path control = own / "cgroup.subtree_control";
  if (read_file(control).value_or("").find("memory") != std::string::npos) return {};
  if (trim(read_file(own / "cgroup.procs").value_or("")) != std::to_string(getpid())) {
    return fail("cgroup v2 gives no limits below a cgroup that other processes share");
  }
  const fs::path sibling = folder_.string() + "-watcher";
  if (auto made = make_folder(sibling); !made) return made;
  watcher_folder_ = sibling;
  return enter_cgroup(watcher_folder_).and_then([&] { return set(control, "+memory"); });
}

Result<std::unique_ptr<JobCgroup>> JobCgroup::make(int64_t limit) {
  const auto mount = find_memory_mount(read_file("/proc/self/mountinfo").value_or(""));
  const std::string own = own_cgroup();
  const auto folder = mount ? mount->folder_of(own) : std::nullopt;
  if (!mount || !folder) return fail("no memory cgroup hierarchy is mounted");

  auto job = std::make_unique<JobCgroup>();
  remove_abandoned(*folder);
  const std::string name = std::string(kPrefix) + std::to_string(getpid());
  job->path_ = (own == "/" ? own : own + "/") + name;
  job->folder_ = *folder / name;
  const std::string bytes = std::to_string(limit);
  const auto made =
      make_folder(job->folder_)
          .and_then([&] { return mount->v2 ? job->delegate_memory(*folder) : Result<>(); })
          .and_then([&] {
            return set(job->folder_ / (mount->v2 ? "memory.max" : "memory.limit_in_bytes"), bytes);
          });
  if (!made) return tl::unexpected(made.error());
  // A kernel that does not account swap has neither file.
  static_cast<void>(mount->v2 ? set(job->folder_ / "memory.swap.max", "0")
                              : set(job->folder_ / "memory.memsw.limit_in_bytes", bytes));
  return job;
}

Result<> JobCgroup::enter() const {
  return enter_cgroup(folder_);
}

JobCgroup::~JobCgroup() {
  // Processes that are just exiting keep the cgroup busy for a moment.
  for (int tries = 0; rmdir(folder_.c_str()) != 0 && errno == EBUSY; ++tries) {
    if (tries == 25) return;
    usleep(20'000);
  }
  const fs::path own = folder_.parent_path();
  if (!watcher_folder_.empty() && set(own / "cgroup.subtree_control", "-memory") &&
      enter_cgroup(own))
    rmdir(watcher_folder_.c_str());
}

}  // namespace oomcast
