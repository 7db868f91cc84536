#include "agent/base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "agent/base/text.h"

namespace oomcast {

Fd open_process(int32_t pid) {
  return Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
}

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

Result<std::string> read_all(int fd, size_t limit) {
  std::string data;
  std::array<char, 16384> chunk;
  while (data.size() < limit) {
    const ssize_t count = read(fd, chunk.data(), std::min(chunk.size(), limit - data.size()));
    if (count == 0) break;
    if (count > 0) {
      data.append(chunk.data(), static_cast<size_t>(count));
    } else if (errno != EINTR) {
      return fail_errno("cannot read", errno);
    }
  }
  return data;
}

Result<> write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = write(fd, data.data(), data.size());
    if (count >= 0) {
      data.remove_prefix(static_cast<size_t>(count));
    } else if (errno != EINTR) {
      return fail_errno("cannot write", errno);
    }
  }
  return {};
}

Result<> write_stdout(std::string_view data) {
  const auto written = write_all(STDOUT_FILENO, data);
  return written ? written : fail_in("cannot write the output", written.error());
}

Result<std::string> read_file(const std::filesystem::path& path, size_t limit) {
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return fail_errno(path.string(), errno);
  auto data = read_all(fd.get(), limit);
  if (!data) return fail_in(path.string(), data.error());
  return data;
}

bool is_same_file(const std::filesystem::path& path, int fd) {
  struct stat named {};
  struct stat opened {};
  return stat(path.c_str(), &named) == 0 && fstat(fd, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

std::vector<int> inherited_descriptors() {
  std::vector<int> inherited;
  std::error_code error;
  for (std::filesystem::directory_iterator next("/proc/self/fd", error), end; !error && next != end;
       next.increment(error)) {
    const int fd = parse_number<int>(next->path().filename().native()).value_or(-1);
    if (fcntl(fd, F_GETFD) == 0) inherited.push_back(fd);
  }
  return inherited;
}

Result<Fd> create_partial(const std::filesystem::path& path, int access) {
  const std::string partial = path.string() + std::string(kPartialSuffix);
  struct stat old {};
  const bool exists = stat(path.c_str(), &old) == 0;
  Fd fd(open(partial.c_str(), access | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW,
             exists ? 0600 : 0644));
  if (!fd) return fail_errno("cannot write", errno);
  flock(fd.get(), LOCK_EX | LOCK_NB);
  if (exists) {
    std::ignore = fchown(fd.get(), static_cast<uid_t>(-1), old.st_gid);
    fchmod(fd.get(), old.st_mode & ACCESSPERMS);
    std::ignore = fchown(fd.get(), old.st_uid, static_cast<gid_t>(-1));  // only root may
  }
  return fd;
}

Result<Fd> replace_file(const std::filesystem::path& path, std::string_view data, Sync sync) {
  const std::string partial = path.string() + std::string(kPartialSuffix);
  auto fd = create_partial(path, O_WRONLY);
  if (!fd) return fail_in(path.string(), fd.error());

  Result<> result = write_all(fd->get(), data);
  // A network file system reports a full disk only at a sync or a close.
  if (result && (sync == Sync::yes ? fsync(fd->get()) : close(dup(fd->get()))) != 0)
    result = fail_errno("cannot write", errno);
  if (result && std::rename(partial.c_str(), path.c_str()) != 0) {
    result = fail_errno("cannot replace", errno);
  }
  if (!result) {
    unlink(partial.c_str());
    return fail_in(path.string(), result.error());
  }
  if (sync == Sync::no) return fd;
  const Fd folder(open(path.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder) fsync(folder.get());
  return fd;
}

}  // namespace oomcast
