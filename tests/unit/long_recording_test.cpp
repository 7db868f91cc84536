// Samples stored as differences, the size limit, and the choice of samples for a report.
#include <random>
#include <set>

#include "agent/monitor/playback.h"
#include "agent/monitor/sample_choice.h"
#include "agent/storage/layout.h"
#include "support.h"

namespace oomcast::test {
namespace {

namespace fs = std::filesystem;

void change_at_random(ProcessSample& process, std::mt19937_64& random) {
  const auto any = [&] { return static_cast<int64_t>(random()) >> (random() % 64); };
  const auto maybe = [&] { return random() % 8 == 0 ? std::nullopt : std::optional(any()); };
  switch (random() % 12) {
    case 0:
      process.memory = {any(), any(), any(), any(), any(), any()};
      break;
    case 1:
      process.cow_copied = maybe();
      process.cow_error = maybe();
      break;
    case 2:
      process.mappings = Mappings{{any(), any(), any(), any()}, {any(), any(), any(), any()}};
      break;
    case 3:
      process.buffers = Buffers{any(), any()};
      process.pinned = process.inherited = maybe();
      break;
    case 4:
      process.threads = static_cast<int32_t>(any());
      process.open_files = static_cast<int32_t>(any());
      break;
    case 5:
      process.facts.comm = std::to_string(random() % 3);
      break;
    default:
      process.minor_faults += 4096;
  }
}

// Noise keeps a sample from compressing to nothing.
Snapshot noisy_sample(int t, std::mt19937& random, bool killed) {
  Snapshot snapshot = Job{[](double at) { return Usage{.main = std::fmod(at, 500)}; }}.at(t);
  for (ProcessSample& process : snapshot.processes) {
    process.mappings.emplace();
    for (int64_t& bytes : process.mappings->bytes) bytes = static_cast<int64_t>(random());
  }
  if (killed) {
    snapshot.kills.push_back({.time_ns = snapshot.time_ns,
                              .victim = {.key = {t, 1}, .cgroup = "/job"},
                              .domain = DomainKind::cgroup,
                              .cgroup = "/job"});
  }
  return snapshot;
}

}  // namespace

TEST_CASE("property: any sequence of samples comes back as it was") {
  std::mt19937_64 random(15);
  SampleEncoder encoder;
  SampleDecoder decoder;
  Snapshot snapshot = Job{[](double) { return Usage{}; }}.at(0);
  auto& processes = snapshot.processes;
  for (int32_t round = 0; round < 1000; ++round) {
    std::erase_if(processes, [](auto& process) { return process.end_ns.has_value(); });
    if (random() % 4 == 0) processes.push_back({.key = {round, 7}});
    if (random() % 20 == 0) std::ranges::shuffle(processes, random);
    for (ProcessSample& process : processes) {
      change_at_random(process, random);
      if (random() % 30 == 0) process.end_ns = round;
    }
    const std::string payload = encoder.encode(snapshot);
    std::string damaged = payload;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    if (SampleDecoder other = decoder; other.advance(damaged))
      REQUIRE(other.snapshot().processes.size() == other.process_count());
    must(decoder.advance(payload));
    REQUIRE(encode(decoder.snapshot()) == encode(snapshot));
    REQUIRE(std::ssize(decoder.ended()) ==
            std::ranges::count_if(processes, [](auto& p) { return p.end_ns.has_value(); }));
  }
}

TEST_CASE("a limited recording keeps its start, its end and what led up to each kill") {
  constexpr uint64_t kLimit = 1 << 20;
  const std::set<int> kills{2100, 9400, 9450};
  const Scratch scratch;
  const auto path = scratch.path / "job";
  std::mt19937 random(1);
  for (const int first : {0, 10'000}) {  // the second recorder must find the kills in the file
    Recorder recorder = must(Recorder::open(path, kLimit));
    for (int t = first; t < first + 10'000; ++t) {
      must(recorder.append(noisy_sample(t, random, kills.contains(t)),
                           [&] { return SavedHistory{.time_ns = t > 0 ? ns(999 + t) : 0}; }));
      REQUIRE(fs::file_size(path) <= kLimit);
    }
    CHECK(is_being_recorded(path));
  }
  CHECK(std::distance(fs::directory_iterator(scratch.path), {}) == 1);

  std::set<int> seconds;
  size_t reports = 0;
  const Playback played = must(play(path, [&](const NodeState& state) {
    seconds.insert(static_cast<int>(std::lround(to_seconds(state.time_ns))) - 1000);
    reports += state.new_reports.size();
  }));
  CHECK((played.outcome && played.samples_dropped));
  CHECK(reports == kills.size());
  CHECK((seconds.contains(0) && seconds.contains(19'999) && seconds.size() < 10'000));
  for (const int kill : kills)
    CHECK(std::distance(seconds.lower_bound(kill - 80), seconds.find(kill)) == 80);
}

TEST_CASE("a recording that was begun without a limit is never thinned") {
  const Scratch scratch;
  const auto path = scratch.path / "job.oomcast";
  const std::string old = must(read_file(FORMAT_SAMPLES "/v1/recording.oomcast"));
  scratch.write("job.oomcast", old);
  scratch.write("job.unlimited-1.oomcast", "another");
  must(Recorder::open(path, 1 << 20));
  CHECK(must(read_file(scratch.path / "job.unlimited-2.oomcast")) == old);
  CHECK(must(read_file(scratch.path / "job.unlimited-1.oomcast")) == "another");
  CHECK(fs::file_size(path) == 0);
}

TEST_CASE("a rotation that fails loses nothing, keeps to the limit, and is tried again") {
  const Scratch scratch(std::map<std::string, std::string>{{"job.oomcast-partial/in the way", ""}});
  const auto path = scratch.path / "job";
  Recorder recorder = must(Recorder::open(path, 1 << 20));
  std::mt19937 random(1);
  int t = 0;
  const auto append = [&] {
    return recorder.append(noisy_sample(t++, random, false), [] { return SavedHistory(); });
  };
  Result<> appended;
  while (appended && t < 20'000) appended = append();
  REQUIRE_FALSE(appended);
  CHECK(mentions(appended.error().cause, "cannot drop old samples"));
  CHECK(fs::file_size(path) <= 1 << 20);
  CHECK(must(play(path, [](const NodeState&) {})).samples == static_cast<size_t>(t) - 1);
  fs::remove_all(scratch.path / "job.oomcast-partial");
  for (int left = 100; left > 0; --left) appended = append();
  CHECK(appended);
}

TEST_CASE("of a long recording, the peaks, the approach to a kill and each exit are analysed") {
  constexpr int kSamples = 6000;
  const Scratch scratch;
  const auto path = scratch.path / "node";
  Recorder recorder = must(Recorder::open(path));
  std::mt19937 random(2);
  for (int t = 0; t < kSamples; ++t) {
    Snapshot snapshot = noisy_sample(t, random, t == 5000);
    snapshot.domains[0].anon = mib(t == 1501 ? 900 : t == 2503 ? 600 : 300);
    for (uint64_t id = 2; id < 12; ++id) snapshot.domains.push_back({.cgroup = "/idle", .id = id});
    if (t % 100 == 1)
      snapshot.processes.push_back({.key = {t, ns(999 + t)}, .end_ns = ns(1000 + t)});
    must(recorder.append(snapshot, [] { return SavedHistory(); }));
  }
  RecordingReader reader = must(RecordingReader::open(path));
  const std::vector<bool> chosen = choose_samples(reader);
  REQUIRE(chosen.size() == kSamples);
  CHECK(std::ranges::count(chosen, true) < kSamples / 2);
  CHECK((chosen[1501] && chosen[2503]));
  CHECK(std::count(chosen.begin() + 4900, chosen.begin() + 5100, true) == 200);

  SkippedEvents skipped;
  int64_t ended = 0;
  for (const bool is_chosen : chosen) {
    REQUIRE(must(reader.next()));
    Snapshot snapshot = reader.sample().snapshot();
    is_chosen ? skipped.move_into(snapshot) : skipped.add(reader.sample());
    if (is_chosen)
      ended +=
          std::ranges::count_if(snapshot.processes, [](auto& p) { return p.end_ns.has_value(); });
  }
  CHECK(ended == kSamples / 100);
}

}  // namespace oomcast::test
