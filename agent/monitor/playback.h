// Runs a recording through the analysis again.
#pragma once

#include "agent/monitor/monitor.h"

namespace oomcast {

struct Playback {
  Result<> outcome;                // after an error, the samples before it have been played
  std::vector<std::string> notes;  // for the user, on the next three
  bool cut_off = false;            // the file ends in the middle of a sample
  bool history_lost = false;       // the history at the start of a run could not be read
  bool samples_dropped = false;    // by the recorder, to keep to its size limit
  size_t samples = 0;
  size_t skipped = 0;  // of those
  // A group kill ends `oomcast run` too, before it can record the kill. If the recording ends early
  // with a domain about to run out, this is the report that it would have written.
  std::optional<KillReport> last_kill;
  bool unfinished = false;        // the last sample is of a command that had not ended
  std::optional<JobSummary> job;  // if the recording is of one `oomcast run`
};

// `chosen` are those of choose_samples, and need a regular file.
enum class Samples : uint8_t { all, chosen };

// Fails if the file is not a recording.
Result<Playback> play(const std::string& path, Monitor::Sink sink, Samples samples = Samples::all);

}  // namespace oomcast
