#include "agent/monitor/playback.h"

#include <fmt/core.h>

#include "agent/monitor/sample_choice.h"

namespace oomcast {
namespace {

class RecordingSource : public SnapshotSource {
 public:
  // Samples beyond the end of `chosen` are all played.
  RecordingSource(RecordingReader& reader, std::vector<bool> chosen, Playback& playback)
      : reader_(reader), chosen_(std::move(chosen)), playback_(playback) {}

  bool wait() override {
    while (true) {
      const auto more = reader_.next();
      if (!more) playback_.outcome = tl::unexpected(more.error());
      if (!more.value_or(false)) return false;
      if (auto& start = reader_.run_start()) begin_run(std::move(*start));
      last_ns_ = reader_.sample().outline().time_ns;
      const size_t index = playback_.samples++;
      if (index >= chosen_.size() || chosen_[index]) return true;
      ++playback_.skipped;
      skipped_.add(reader_.sample());
    }
  }

  Result<Snapshot> read() override {
    Snapshot snapshot = reader_.sample().snapshot();
    skipped_.move_into(snapshot);
    return snapshot;
  }

  std::optional<SavedHistory> take_history() override { return std::exchange(history_, {}); }

 private:
  void begin_run(RunStart start) {
    if (!start.history) {
      playback_.history_lost = true;
      playback_.notes.push_back(start.history.error().cause + "; the analysis starts afresh there");
    } else if (start.limited && start.history->time_ns > 0) {
      // The recorder began this run only so that it could drop the one before.
      if (start.history->time_ns == last_ns_) return;
      playback_.samples_dropped |= last_ns_ > 0 && start.history->time_ns > last_ns_;
    }
    history_ = std::move(start.history).value_or(SavedHistory());
  }

  RecordingReader& reader_;
  std::vector<bool> chosen_;
  Playback& playback_;
  SkippedEvents skipped_;
  int64_t last_ns_ = 0;
  std::optional<SavedHistory> history_;
};

}  // namespace

Result<Playback> play(const std::string& path, Monitor::Sink sink, Samples samples) {
  auto reader = RecordingReader::open(path);
  if (!reader) return tl::unexpected(reader.error());
  Playback playback;
  RecordingSource source(
      *reader, samples == Samples::all ? std::vector<bool>() : choose_samples(*reader), playback);
  Monitor monitor(source);
  monitor.add_sink(std::move(sink));
  bool first = true;
  bool appended = false;
  monitor.add_decorator([&](const Snapshot& snapshot) {
    const bool running = snapshot.next_due_ns > 0;  // only `run` and `watch` record that
    if (running && first) monitor.analyzer().follow_command();
    appended = appended || (running && !playback.unfinished && !first);
    playback.unfinished = running;
    first = false;
  });
  monitor.run();
  playback.cut_off = reader->frames().cut_off();
  if (playback.cut_off) {
    playback.notes.push_back(
        fmt::format("{} is cut off after byte {}; every whole sample was replayed", path,
                    reader->frames().whole_bytes()));
  }
  if (playback.samples_dropped) {
    playback.notes.push_back(
        path + " has gaps, where --record-limit dropped old samples or a write failed");
  }
  if (playback.outcome && playback.unfinished && !is_being_recorded(path))
    playback.last_kill = monitor.analyzer().presume_kill(monitor.snapshot());
  if (const auto& command = monitor.analyzer().command();
      command && !appended && !playback.last_kill)
    playback.job = command->summary(std::nullopt);
  return playback;
}

}  // namespace oomcast
