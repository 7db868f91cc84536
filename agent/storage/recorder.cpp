#include "agent/storage/recorder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "agent/base/log.h"
#include "agent/storage/history_payload.h"

namespace oomcast {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAnother = "give --record another file";
// A run ends at this share of the limit, or at this many times the size of its opening history.
constexpr uint64_t kRunsInLimit = 64;
constexpr uint64_t kHistoriesInRun = 3;
constexpr int kAppendsBetweenRetries = 60;

struct Contents {
  std::vector<RunExtent> runs;
  bool has_unlimited_run = false;
};

Result<Contents> contents_of(const fs::path& path) {
  auto reader = FrameReader::open(path, kRecordingFormat);
  if (!reader) return tl::unexpected(reader.error());
  for (Contents contents;;) {
    const uint64_t begin = reader->whole_bytes();
    const auto read = reader->next();
    if (!read) return tl::unexpected(read.error());
    const std::optional<Frame>& frame = *read;
    if (!frame) return contents;
    if (frame->starts_run || contents.runs.empty()) {
      contents.runs.push_back({begin});
      contents.has_unlimited_run = contents.has_unlimited_run || !frame->marked;
    } else if (frame->marked) {
      contents.runs.back().has_kill = true;
    }
    contents.runs.back().end = reader->whole_bytes();
  }
}

Result<Fd> open_locked(const fs::path& path) {
  Fd fd(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644));
  if (!fd) return fail_errno("cannot record to " + path.string(), errno, kAnother);
  struct stat node {};
  if (fstat(fd.get(), &node) != 0 || !S_ISREG(node.st_mode))
    return fail("cannot record to " + path.string() + ": not a regular file", kAnother);
  if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return tl::unexpected(
        Error{"another oomcast is recording to " + path.string(), kAnother, EWOULDBLOCK});
  }
  return fd;
}

// The names under which recordings are set aside: those that are taken, and then a free one.
std::vector<fs::path> names_aside(const fs::path& path) {
  std::vector<fs::path> names;
  std::error_code ignored;
  while (names.empty() || fs::exists(fs::symlink_status(names.back(), ignored))) {
    names.push_back(path.parent_path() / fmt::format("{}.unlimited-{}{}", path.stem().c_str(),
                                                     names.size() + 1, path.extension().c_str()));
  }
  return names;
}

Result<> set_aside(const fs::path& path) {
  const fs::path aside = names_aside(path).back();
  if (rename(path.c_str(), aside.c_str()) != 0)
    return fail_errno("cannot rename " + path.string(), errno, kAnother);
  log::warning(fmt::format("{} was recorded without --record-limit, so it is kept whole as {}",
                           path.c_str(), aside.c_str()));
  return {};
}

}  // namespace

Result<Recorder> Recorder::open(const fs::path& path, uint64_t limit) {
  auto fd = open_locked(path);
  if (!fd) return tl::unexpected(fd.error());
  auto contents = contents_of(path);
  if (!contents) return fail("cannot continue the recording: " + contents.error().cause, kAnother);
  if (limit == 0) return Recorder(path, {std::move(*fd), std::move(contents->runs)}, 0);

  // A rotation must replace the file, not a link to it.
  std::error_code error;
  const fs::path file = fs::canonical(path, error);
  if (error || faccessat(AT_FDCWD, file.parent_path().c_str(), W_OK, AT_EACCESS) != 0) {
    return fail("--record-limit needs to make a file beside " + path.string(),
                "make its folder writable");
  }
  if (contents->has_unlimited_run) {
    fd = set_aside(file).and_then([&] { return open_locked(file); });
    if (!fd) return tl::unexpected(fd.error());
    contents->runs.clear();
  }
  return Recorder(file, {std::move(*fd), std::move(contents->runs)}, limit);
}

std::vector<fs::path> Recorder::files() const {
  std::vector<fs::path> all = names_aside(path_);
  all.back() = path_;
  return all;
}

uint64_t Recorder::size() const {
  return file_.runs.empty() ? kRecordingFormat.header().size() : file_.runs.back().end;
}

Result<> Recorder::follow_outside_changes() {
  const off_t found = lseek(file_.fd.get(), 0, SEEK_END);
  if (std::exchange(last_size_, found) == found) return content_;
  rotation_.reset();
  in_run_ = false;
  const auto contents = contents_of(fmt::format("/proc/self/fd/{}", file_.fd.get()));
  if (!contents) return content_ = fail("another program has written to it, so it is left alone");
  file_.runs = contents->runs;
  log::warning(path_.string() + " was changed by another program, so recording starts afresh");
  return content_ = {};
}

// A rotation starts between two runs, and has until the file is full to copy the old ones.
Result<> Recorder::make_room(uint64_t bytes) {
  if (limit_ == 0) return {};
  const auto fits = [&] { return size() + bytes <= limit_; };
  const bool is_due = !fits() || size() > limit_ / 8 * 7;
  appends_until_retry_ = std::max(appends_until_retry_ - 1, 0);
  if (!rotation_ && !in_run_ && is_due && appends_until_retry_ == 0)
    rotation_ = std::make_unique<Rotation>(path_, file_, kRecordingFormat.header(), limit_);
  if (rotation_ && (rotation_->is_ready() || !fits())) {
    last_rotation_ = std::exchange(rotation_, nullptr)->finish(file_);
    if (!last_rotation_ || !fits()) appends_until_retry_ = kAppendsBetweenRetries;
  }
  if (fits()) return {};
  if (!last_rotation_) return fail_in("cannot drop old samples", last_rotation_.error());
  return fail("--record-limit is too small for the history of these processes");
}

Result<> Recorder::write_frames(const std::vector<Frame>& frames) {
  std::string bytes;
  for (const Frame& frame : frames) {
    const auto packed = packer_.pack(frame);
    if (!packed) return tl::unexpected(packed.error());
    bytes += *packed;
  }
  if (auto room = make_room(bytes.size()); !room) return room;
  const int fd = file_.fd.get();
  if (!in_run_) {
    if (ftruncate(fd, static_cast<off_t>(file_.runs.empty() ? 0 : size())) != 0)
      return fail_errno("cannot drop a half-written sample", errno);
    // The header names the newest version in the file, which may have been begun in an older one.
    lseek(fd, 0, SEEK_SET);
    if (auto written = write_all(fd, kRecordingFormat.header()); !written) return written;
    lseek(fd, 0, SEEK_END);
  }
  if (auto written = write_all(fd, bytes); !written) return written;
  if (!in_run_) {
    file_.runs.push_back({size(), size()});
    longest_run_ =
        std::min(std::max(limit_ / kRunsInLimit, kHistoriesInRun * bytes.size()), limit_ / 8);
  }
  file_.runs.back().end += bytes.size();
  file_.runs.back().has_kill |= frames.back().marked;
  return {};
}

Result<> Recorder::append(const Snapshot& snapshot,
                          const std::function<SavedHistory()>& history_before) {
  if (const auto ours = follow_outside_changes(); !ours)
    return fail_in(path_.string(), ours.error(), "recording resumes if it is emptied");
  if (in_run_ && limit_ > 0 && file_.runs.back().size() >= longest_run_) in_run_ = false;
  std::vector<Frame> frames;
  if (!in_run_) {
    frames.push_back({true, encode_history(history_before()), limit_ > 0});
    encoder_ = {};
  }
  frames.push_back({false, encoder_.encode(snapshot), !snapshot.kills.empty()});
  const auto written = write_frames(frames);
  in_run_ = written.has_value();
  last_size_ = written ? static_cast<off_t>(size()) : lseek(file_.fd.get(), 0, SEEK_END);
  if (written) return {};
  return fail_in(path_.string(), written.error(), "recording resumes when it can");
}

}  // namespace oomcast
