#include <random>

#include "agent/storage/layout.h"
#include "agent/storage/recorder.h"
#include "agent/storage/state_dir.h"
#include "support.h"

namespace oomcast::test {
namespace {

using Old = std::tuple<int64_t>;
using New = std::tuple<int64_t, std::string>;

// Returns the file's size after each sample.
std::vector<size_t> record(const std::filesystem::path& path, int first, int last) {
  Recorder recorder = must(Recorder::open(path));
  std::vector<size_t> sizes;
  for (int t = first; t < last; ++t) {
    must(recorder.append(kLeak.at(t), [] { return SavedHistory(); }));
    sizes.push_back(std::filesystem::file_size(path));
  }
  return sizes;
}

// How many samples there are, each of which must be the one that was written.
Result<size_t> count_samples(const std::filesystem::path& path) {
  auto reader = RecordingReader::open(path);
  if (!reader) return tl::unexpected(reader.error());
  for (size_t count = 0;; ++count) {
    const auto more = reader->next();
    if (!more) return tl::unexpected(more.error());
    if (!*more) return count;
    REQUIRE(encode(reader->sample().snapshot()) == encode(kLeak.at(static_cast<double>(count))));
  }
}

}  // namespace

TEST_CASE("a struct that has gained a field opens old data, but not the other way round") {
  const New grown = must(decode<New>(encode(Old{-5})));
  CHECK(grown == New{-5, ""});
  CHECK_FALSE(decode<Old>(encode(grown)));
  for (const int64_t edge : {INT64_MIN, INT64_MAX})
    CHECK(must(decode<int64_t>(encode(edge))) == edge);
}

TEST_CASE("property: the decoder rejects or round-trips any corruption") {
  const std::string good = encode(kLeak.at(3));
  std::mt19937 random(3);
  int rejected = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string bytes = good.substr(0, round % 2 == 0 ? good.size() : 1 + random() % good.size());
    bytes[random() % bytes.size()] = static_cast<char>(random());
    if (const auto snapshot = decode<Snapshot>(bytes)) {
      REQUIRE(encode(must(decode<Snapshot>(encode(*snapshot)))) == encode(*snapshot));
    } else {
      ++rejected;
    }
  }
  CHECK(rejected > 1500);
}

TEST_CASE("a recording cut at any byte opens to its last whole sample, and can be continued") {
  const Scratch scratch;
  const auto path = scratch.path / "cut";
  const auto sizes = record(scratch.path / "whole", 0, 5);
  const std::string whole = must(read_file(scratch.path / "whole"));
  for (size_t cut = 0; cut <= whole.size(); ++cut) {
    CAPTURE(cut);
    const auto kept = static_cast<size_t>(std::ranges::upper_bound(sizes, cut) - sizes.begin());
    scratch.write("cut", whole.substr(0, cut));
    REQUIRE(must(count_samples(path)) == kept);
    record(path, static_cast<int>(kept), 6);
    REQUIRE(must(count_samples(path)) == 6);
  }
  scratch.write("cut", whole + std::string(4096, '\0'));
  CHECK(must(count_samples(path)) == 5);
}

TEST_CASE("damage at any byte is an error that names the place, and the file is left alone") {
  const Scratch scratch;
  const auto path = scratch.path / "file";
  record(path, 0, 4);
  const std::string whole = must(read_file(path));
  for (size_t at = 0; at < whole.size(); ++at) {
    CAPTURE(at);
    std::string damaged = whole;
    damaged[at] ^= 0x10;
    scratch.write("file", damaged);
    const auto count = count_samples(path);
    REQUIRE_FALSE(count);
    REQUIRE(mentions(count.error().cause, "byte "));
    REQUIRE_FALSE(Recorder::open(path));
    REQUIRE(must(read_file(path)) == damaged);
  }
}

TEST_CASE("a newer recording says so") {
  const Scratch scratch;
  scratch.write("file", FileFormat{kRecordingFormat.magic, kRecordingFormat.version + 1}.header());
  CHECK(mentions(count_samples(scratch.path / "file").error().line(), "newer oomcast"));
}

TEST_CASE("a recording has one writer, and costs tens of bytes a process a sample") {
  const Scratch scratch;
  CHECK(record(scratch.path / "file", 0, 1000).back() < size_t{1000} * 6 * 20);
  const Recorder first = must(Recorder::open(scratch.path / "file"));
  CHECK_FALSE(Recorder::open(scratch.path / "file"));
}

TEST_CASE("a state file of each version opens whole") {
  for (const auto& [version, points] : {std::pair("v1", 20), {"v2", 23}, {"v3", 23}}) {
    const std::filesystem::path samples = std::filesystem::path(FORMAT_SAMPLES) / version;
    const Scratch scratch;
    std::filesystem::copy(samples / "analysis.state", scratch.path);
    const StateDir dir = must(StateDir::open(scratch.path));
    const SavedHistory saved = must(must(dir.load_history("sample-boot")));
    CHECK(std::ssize(saved.domains.at(0).points) == points);
    CHECK(saved.identities.size() == saved.live.size());

    // The sample recording goes on where the state stops. One sample alone gives no forecast.
    RecordingReader reader = must(RecordingReader::open(samples / "recording.oomcast"));
    REQUIRE(must(reader.next()));
    const NodeState state = Analyzer(saved).add(reader.sample().snapshot());
    CHECK(state.domains.at(0).forecast.kill);
    CHECK(state.domains.at(0).diagnosis.cause == Cause::cow);
    CHECK(state.processes.at(1).rss_trend);
  }
}

TEST_CASE("a version 1 recording can be continued, and then holds runs of both versions") {
  const Scratch scratch;
  const auto path = scratch.path / "file";
  scratch.write("file", must(read_file(FORMAT_SAMPLES "/v1/recording.oomcast")));
  record(path, 0, 3);
  CHECK(must(read_file(path)).starts_with(kRecordingFormat.header()));
  RecordingReader reader = must(RecordingReader::open(path));
  std::vector<size_t> domains;
  while (must(reader.next())) {
    if (const auto& start = reader.run_start())
      domains.push_back(must(start->history).domains.size());
  }
  CHECK(domains == std::vector<size_t>{2, 0});
}

TEST_CASE("saved history is for one boot only") {
  const Scratch scratch;
  const StateDir dir = must(StateDir::open(scratch.path));
  CHECK_FALSE(must(dir.load_history("boot-1")));
  must(dir.save_history("boot-1", {.time_ns = 7}));
  CHECK(must(must(dir.load_history("boot-1"))).time_ns == 7);
  CHECK_FALSE(must(dir.load_history("boot-2")));
}

}  // namespace oomcast::test
