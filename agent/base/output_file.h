// A file that a user has named for a summary, a page or stacks. It replaces only an empty file or
// an earlier one of its own kind, and only with a whole one.
#pragma once

#include "agent/base/file.h"

namespace oomcast {

struct OutputKind {
  std::string_view name;  // "a summary"
  // Whether oomcast wrote this text as that kind. A long file is cut to its first MiB.
  bool (*recognises)(std::string_view text);
};

class OutputFile {
 public:
  // Makes the file if there is none, locks it, and leaves its content as it is. Error::code is
  // EWOULDBLOCK if another oomcast holds the lock.
  static Result<OutputFile> open(const std::filesystem::path& path, OutputKind kind);

  // True for a pipe, a device, or a file that the caller has redirected a descriptor to.
  [[nodiscard]] bool is_stream() const { return is_stream_; }

  // Appends to a stream, and replaces the content of any other file.
  Result<> write(std::string_view text);

 private:
  OutputFile(std::filesystem::path path, OutputKind kind, Fd fd, bool is_stream)
      : path_(std::move(path)), kind_(kind), fd_(std::move(fd)), is_stream_(is_stream) {}
  [[nodiscard]] Result<> check_content() const;
  Result<> overwrite(std::string_view text) const;

  std::filesystem::path path_;
  OutputKind kind_;
  Fd fd_;
  bool is_stream_;
  bool may_be_empty_ = true;  // once oomcast has filled it, an empty file is another program's
};

}  // namespace oomcast
