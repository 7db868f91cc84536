#include "agent/base/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace oomcast {

namespace fs = std::filesystem;

Result<OutputFile> OutputFile::open(const fs::path& path, OutputKind kind) {
  std::error_code error;
  const bool is_stream =
      fs::is_other(path, error) || std::ranges::any_of(inherited_descriptors(), [&](int fd) {
        return (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY && is_same_file(path, fd);
      });
  const int flags = is_stream ? O_APPEND : 0;
  Fd fd(::open(path.c_str(), flags | O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644));
  if (!fd) return fail_errno("cannot write " + path.string(), errno);
  fcntl(fd.get(), F_SETFL, flags);
  if (is_stream) return OutputFile(path, kind, std::move(fd), true);

  // The lock's holder may have replaced the file since it was opened.
  if ((flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
      !is_same_file(path, fd.get()))
    return tl::unexpected(Error{"another oomcast is writing " + path.string(), "", EWOULDBLOCK});
  OutputFile file(fs::is_symlink(path, error) ? fs::canonical(path, error) : path, kind,
                  std::move(fd), false);
  return file.check_content().map([&] { return std::move(file); });
}

Result<> OutputFile::check_content() const {
  const auto text = read_file(path_, size_t{1} << 20);
  if (!text) return text.error().code == ENOENT ? Result<>() : tl::unexpected(text.error());
  if (text->empty() ? may_be_empty_ : kind_.recognises(*text)) return {};
  return fail(fmt::format("{} is not {} that oomcast wrote, so it is left as it is", path_.c_str(),
                          kind_.name));
}

// The space is reserved first, so that a full disk leaves the old content.
Result<> OutputFile::overwrite(std::string_view text) const {
  const auto size = static_cast<off_t>(text.size());
  if (fallocate(fd_.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
      (errno == ENOSPC || errno == EDQUOT))
    return fail_errno("cannot write", errno);
  lseek(fd_.get(), 0, SEEK_SET);
  return write_all(fd_.get(), text).and_then([&]() -> Result<> {
    if (ftruncate(fd_.get(), size) != 0) return fail_errno("cannot write", errno);
    return {};
  });
}

Result<> OutputFile::write(std::string_view text) {
  const auto named = [&](const Result<>& written) {
    return written ? written : fail_in(path_.string(), written.error());
  };
  if (is_stream_) return named(write_all(fd_.get(), text));
  // The job may have written a file of its own under this name meanwhile.
  if (auto ours = check_content(); !ours) return ours;
  Result<> written = replace_file(path_, text, Sync::no).map([&](Fd fd) { fd_ = std::move(fd); });
  // A file that is a mount point, or whose folder cannot be written, keeps its inode.
  if (const int code = written ? 0 : written.error().code;
      (code == EBUSY || code == EACCES || code == EPERM || code == EROFS) &&
      is_same_file(path_, fd_.get()))
    written = named(overwrite(text));
  if (written) may_be_empty_ = text.empty();
  return written;
}

}  // namespace oomcast
