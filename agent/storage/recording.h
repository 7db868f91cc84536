// Recordings: snapshots in a file that is appended to.
//
// Each run of samples opens with the history that came before it, so that a replay has the same
// measurements as the live analysis, also across an agent restart or a time of full disk.
#pragma once

#include <filesystem>
#include <optional>

#include "agent/model/saved_history.h"
#include "agent/storage/frames.h"
#include "agent/storage/sample_deltas.h"

namespace oomcast {

// A marked frame that starts a run was written under a size limit. Any other holds a kill.
inline constexpr FileFormat kRecordingFormat{"OOMCASTR", 4, "recording"};

// Whether a recorder has the file open now.
bool is_being_recorded(const std::filesystem::path& path);

struct RunStart {
  Result<SavedHistory> history;  // the samples that follow are usable even if this is an error
  bool limited = false;          // the run before it may have been dropped
};

class RecordingReader {
 public:
  static Result<RecordingReader> open(const std::filesystem::path& path);

  // Moves to the next sample. False at the end.
  Result<bool> next();
  [[nodiscard]] const SampleDecoder& sample() const { return decoder_; }

  // Not empty if that sample is the first of its run.
  std::optional<RunStart>& run_start() { return run_start_; }

  // Goes back to the start of the file that was opened, even if it has been replaced since.
  // Reading is quicker without the processes, and then gives no histories either.
  void rewind(bool with_processes);

  [[nodiscard]] const FrameReader& frames() const { return frames_; }

 private:
  explicit RecordingReader(FrameReader frames) : frames_(std::move(frames)) {}

  FrameReader frames_;
  bool with_processes_ = true;
  SampleDecoder decoder_;
  std::optional<RunStart> run_start_;
};

}  // namespace oomcast
