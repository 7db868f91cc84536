// File descriptors, whole-file reads and writes that survive a crash.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/base/error.h"

namespace oomcast {

class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd();

  [[nodiscard]] int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// A pidfd. It is invalid on failure, with errno set.
Fd open_process(int32_t pid);

inline constexpr size_t kDefaultReadLimit = size_t{4} << 20;

// Reads to the end, or to `limit` bytes. The errors of these two do not name the file.
Result<std::string> read_all(int fd, size_t limit);
Result<> write_all(int fd, std::string_view data);

Result<> write_stdout(std::string_view data);

Result<std::string> read_file(const std::filesystem::path& path, size_t limit = kDefaultReadLimit);

// For files of /proc, where a failure usually means that the process has exited.
inline std::string read_or_empty(const std::filesystem::path& path) {
  return read_file(path).value_or("");
}

// Whether `path`, with its links followed, leads to the open file.
bool is_same_file(const std::filesystem::path& path, int fd);

// The descriptors that this process got from its parent. All of oomcast's own are close-on-exec.
std::vector<int> inherited_descriptors();

// What is appended to the name of a file while its replacement is written.
inline constexpr std::string_view kPartialSuffix = ".oomcast-partial";

// Makes that replacement: empty, locked with flock, and with the mode and the owner of `path`.
// `access` is O_WRONLY or O_RDWR.
Result<Fd> create_partial(const std::filesystem::path& path, int access);

enum class Sync : bool { no, yes };

// `path` holds its old content or the new one, whole, if the process dies or the disk fills at any
// point; with Sync::yes, also after a power cut. Returns the new file, which is still locked.
Result<Fd> replace_file(const std::filesystem::path& path, std::string_view data, Sync sync);

inline Result<> write_file_atomically(const std::filesystem::path& path, std::string_view data) {
  return replace_file(path, data, Sync::yes).map([](const Fd&) {});
}

}  // namespace oomcast
