// The container under recordings and saved state: a header, then checksummed, compressed frames.
//
// Numbers are 32-bit little-endian. The header is "OOMCASTR" (a recording), "OOMCASTS" (history) or
// "OOMCASTJ" (jobs), and then the version. A frame has the length of its data in the low 30 bits,
// with the top bit set where a run starts and the next one as a mark; the CRC-32 of the data; the
// CRC-32 of those 8 bytes; and the data. The frames of a run are one zstd stream, which is flushed
// at each frame, and in a state file also ended. recording.h says what a recording's frames hold.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "agent/base/error.h"
#include "agent/base/file.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace oomcast {

struct FileFormat {
  std::string_view magic;  // 8 bytes
  uint32_t version;        // the newest that this build reads, and the one it writes
  std::string_view name;

  [[nodiscard]] std::string header() const;
};

struct Frame {
  bool starts_run = false;  // compression starts afresh here
  std::string payload;
  bool marked = false;  // its meaning is the format's
};

// Frames of one run share a compression window, so each costs only what changed since the last.
class FramePacker {
 public:
  FramePacker();
  // Saying that no frame follows in this run lets a small one be packed with small tables.
  Result<std::string> pack(const Frame& frame, bool ends_run = false);

 private:
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> stream_;
};

class FrameReader {
 public:
  static Result<FrameReader> open(const std::filesystem::path& path, const FileFormat& format);

  // Empty at the end of the file, and where the file was cut off inside a frame.
  Result<std::optional<Frame>> next();

  // Goes back to the first frame. The file must not be a pipe.
  void rewind();

  // Names the file and the frame last asked for, to go in front of an error.
  [[nodiscard]] std::string place() const;
  [[nodiscard]] uint64_t whole_bytes() const { return end_; }
  [[nodiscard]] bool cut_off() const { return cut_off_; }

 private:
  FrameReader(std::filesystem::path path, Fd fd);
  Result<std::string_view> take(size_t count);  // valid until the next call; short at the end
  Result<std::optional<Frame>> read_frame();
  Result<std::optional<Frame>> end_or_damage(std::string_view last_read, std::string cause);
  Result<std::string> unpack(std::string_view packed);

  std::filesystem::path path_;
  Fd fd_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> stream_;
  std::string buffer_;
  size_t taken_ = 0;  // of `buffer_`
  uint64_t start_ = 0;
  uint64_t end_ = 0;
  uint64_t count_ = 0;
  bool cut_off_ = false;
};

}  // namespace oomcast
