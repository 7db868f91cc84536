#include "agent/storage/frames.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>

namespace oomcast {
namespace {

constexpr size_t kFileHeader = 12;
constexpr size_t kFrameHeader = 12;
constexpr uint32_t kStartsRun = 1U << 31;
constexpr uint32_t kMarked = 1U << 30;
constexpr size_t kLargestPayload = size_t{512} << 20;

std::string word(uint32_t value) {
  const auto raw = std::bit_cast<std::array<char, 4>>(value);
  return {raw.data(), raw.size()};
}

uint32_t word_at(std::string_view bytes, size_t offset) {
  uint32_t value = 0;
  std::memcpy(&value, bytes.data() + offset, sizeof(value));
  return value;
}

uint32_t checksum(std::string_view bytes) {
  return static_cast<uint32_t>(
      crc32_z(0, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()));
}

}  // namespace

std::string FileFormat::header() const {
  return std::string(magic) + word(version);
}

FramePacker::FramePacker() : stream_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  ZSTD_CCtx_setParameter(stream_.get(), ZSTD_c_compressionLevel, 3);
  ZSTD_CCtx_setParameter(stream_.get(), ZSTD_c_windowLog, 20);
}

Result<std::string> FramePacker::pack(const Frame& frame, bool ends_run) {
  if (frame.starts_run) ZSTD_CCtx_reset(stream_.get(), ZSTD_reset_session_only);
  std::string packed(ZSTD_compressBound(frame.payload.size()) + 64, '\0');
  ZSTD_inBuffer in{frame.payload.data(), frame.payload.size(), 0};
  ZSTD_outBuffer out{packed.data(), packed.size(), 0};
  const size_t left =
      ZSTD_compressStream2(stream_.get(), &out, &in, ends_run ? ZSTD_e_end : ZSTD_e_flush);
  if (left != 0) return fail(fmt::format("cannot compress: {}", ZSTD_getErrorName(left)));
  packed.resize(out.pos);
  // The header has a checksum of its own, or a damaged length would pass for a cut-off file.
  const std::string header =
      word(static_cast<uint32_t>(packed.size()) | (frame.starts_run ? kStartsRun : 0) |
           (frame.marked ? kMarked : 0)) +
      word(checksum(packed));
  return header + word(checksum(header)) + packed;
}

FrameReader::FrameReader(std::filesystem::path path, Fd fd)
    : path_(std::move(path)), fd_(std::move(fd)), stream_(ZSTD_createDCtx(), ZSTD_freeDCtx) {}

Result<FrameReader> FrameReader::open(const std::filesystem::path& path, const FileFormat& format) {
  Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return fail_errno(path.string(), errno);
  const auto header = read_all(fd.get(), kFileHeader);
  if (!header) return fail_in(path.string(), header.error());
  const std::string_view magic = std::string_view(*header).substr(0, format.magic.size());
  if (!format.magic.starts_with(magic)) {
    return fail(fmt::format("{}: byte 0: this is not an oomcast {}", path.c_str(), format.name));
  }
  FrameReader reader(path, std::move(fd));
  reader.cut_off_ = header->size() < kFileHeader;
  if (reader.cut_off_) return reader;

  const uint32_t version = word_at(*header, format.magic.size());
  reader.end_ = kFileHeader;
  if (version == 0 || version > format.version) {
    return fail(
        fmt::format("{}: byte 8: {} format version {}, but this oomcast reads versions 1 to {}",
                    path.c_str(), format.name, version, format.version),
        "open it with a newer oomcast");
  }
  return reader;
}

void FrameReader::rewind() {
  if (end_ == 0) return;  // it has no whole header
  lseek(fd_.get(), kFileHeader, SEEK_SET);
  buffer_.clear();
  taken_ = count_ = 0;
  end_ = kFileHeader;
  cut_off_ = false;
}

Result<std::string_view> FrameReader::take(size_t count) {
  constexpr size_t kReadAhead = size_t{64} << 10;
  if (buffer_.size() - taken_ < count) {
    buffer_.erase(0, std::exchange(taken_, 0));
    const auto more = read_all(fd_.get(), std::max(count - buffer_.size(), kReadAhead));
    if (!more) return tl::unexpected(more.error());
    buffer_ += *more;
  }
  const std::string_view bytes = std::string_view(buffer_).substr(taken_, count);
  taken_ += bytes.size();
  return bytes;
}

std::string FrameReader::place() const {
  return fmt::format("{}: frame {} at byte {}", path_.c_str(), count_, start_);
}

Result<std::optional<Frame>> FrameReader::next() {
  if (cut_off_) return std::nullopt;
  start_ = end_;
  ++count_;
  auto frame = read_frame();
  if (!frame) return fail_in(place(), frame.error());
  return frame;
}

Result<std::optional<Frame>> FrameReader::read_frame() {
  const auto header = take(kFrameHeader);
  if (!header) return tl::unexpected(header.error());
  if (header->size() < kFrameHeader) {
    cut_off_ = !header->empty();
    return std::nullopt;
  }
  if (checksum(header->substr(0, 8)) != word_at(*header, 8)) {
    return end_or_damage(*header, "damaged: the frame header fails its checksum");
  }
  const uint32_t first_word = word_at(*header, 0);
  const uint32_t data_checksum = word_at(*header, 4);
  const size_t size = first_word & ~(kStartsRun | kMarked);
  const auto packed = take(size);
  if (!packed) return tl::unexpected(packed.error());
  cut_off_ = packed->size() < size;
  if (cut_off_) return std::nullopt;
  if (checksum(*packed) != data_checksum) {
    return end_or_damage(*packed, "damaged: the frame's data fails its checksum");
  }

  const bool starts_run = (first_word & kStartsRun) != 0;
  if (starts_run) ZSTD_DCtx_reset(stream_.get(), ZSTD_reset_session_only);
  auto payload = unpack(*packed);
  if (!payload) return tl::unexpected(payload.error());
  end_ = start_ + kFrameHeader + size;
  return Frame{starts_run, std::move(*payload), (first_word & kMarked) != 0};
}

// After a power cut a file can end in zeros where its last blocks were never written.
Result<std::optional<Frame>> FrameReader::end_or_damage(std::string_view last_read,
                                                        std::string cause) {
  if (!last_read.ends_with(std::string_view("\0\0\0\0", 4))) return fail(std::move(cause));
  while (true) {
    const auto rest = take(size_t{1} << 16);
    if (!rest || rest->find_first_not_of('\0') != std::string::npos) return fail(std::move(cause));
    if (rest->empty()) break;
  }
  cut_off_ = true;
  return std::nullopt;
}

Result<std::string> FrameReader::unpack(std::string_view packed) {
  std::string payload;
  ZSTD_inBuffer in{packed.data(), packed.size(), 0};
  size_t filled = 0;
  while (filled == payload.size() || in.pos < in.size) {
    if (filled >= kLargestPayload) return fail("damaged: the frame is larger than any real one");
    if (filled == payload.size()) payload.resize(std::max<size_t>(filled * 2, 1000));
    ZSTD_outBuffer out{payload.data(), payload.size(), filled};
    const size_t status = ZSTD_decompressStream(stream_.get(), &out, &in);
    if (ZSTD_isError(status) != 0) {
      return fail(fmt::format("damaged: cannot decompress: {}", ZSTD_getErrorName(status)));
    }
    filled = out.pos;
  }
  payload.resize(filled);
  return payload;
}

}  // namespace oomcast
