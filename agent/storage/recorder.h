// Writes a recording.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <functional>
#include <memory>

#include "agent/storage/recording.h"
#include "agent/storage/rotation.h"

namespace oomcast {

class Recorder {
 public:
  // Continues an existing recording after its last whole sample. Leaves any other file alone.
  // With a `limit` in bytes, old runs are dropped to keep the file under it. A recording that has
  // runs from without a limit is then renamed, and a new one is begun.
  static Result<Recorder> open(const std::filesystem::path& path, uint64_t limit = 0);

  // `history_before` is called when a run starts. A failed append leaves the file whole. If
  // another program has truncated the file, a new run starts after its last whole sample.
  Result<> append(const Snapshot& snapshot, const std::function<SavedHistory()>& history_before);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // The recording, and those that open() has ever renamed.
  [[nodiscard]] std::vector<std::filesystem::path> files() const;

 private:
  Recorder(std::filesystem::path path, RecordingFile file, uint64_t limit)
      : path_(std::move(path)),
        file_(std::move(file)),
        limit_(limit),
        last_size_(lseek(file_.fd.get(), 0, SEEK_END)) {}
  [[nodiscard]] uint64_t size() const;
  Result<> follow_outside_changes();
  Result<> make_room(uint64_t bytes);
  Result<> write_frames(const std::vector<Frame>& frames);

  std::filesystem::path path_;
  RecordingFile file_;
  uint64_t limit_;
  off_t last_size_;                     // of the file, as this object last left or found it
  std::unique_ptr<Rotation> rotation_;  // after `file_`, which it reads until it is destroyed
  FramePacker packer_;
  SampleEncoder encoder_;
  bool in_run_ = false;
  Result<> content_;  // fails while the file holds something other than a recording
  uint64_t longest_run_ = 0;
  Result<> last_rotation_;
  int appends_until_retry_ = 0;
};

}  // namespace oomcast
