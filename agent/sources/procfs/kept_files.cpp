#include "agent/sources/procfs/kept_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace oomcast {

Result<std::string> KeptFiles::read(const std::string& name) {
  if (!keeps_) return read_file(path_of(name));
  Fd& file = files_[name];
  if (!file) file = Fd(open(path_of(name).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 8192> text;
  const ssize_t size = file ? pread(file.get(), text.data(), text.size(), 0) : -1;
  if (const int code = errno; size < 0) return fail_errno(path_of(name), code);
  if (static_cast<size_t>(size) == text.size()) return read_file(path_of(name));
  return std::string(text.data(), static_cast<size_t>(size));
}

}  // namespace oomcast
