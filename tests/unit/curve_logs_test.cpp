// The readers of what a job itself logs: .wandb files, TensorBoard events and text.
#include <protozero/pbf_writer.hpp>
#include <random>

#include "agent/base/file.h"
#include "agent/sources/curves/readers.h"
#include "binary_logs.h"
#include "curve_checks.h"

namespace oomcast::curves {
namespace {

constexpr const char* kEventSample = "events.out.tfevents.1738367970.node";

std::string curve_sample(const std::string& name) {
  return read_file(FORMAT_SAMPLES "/../curves/" + name).value();
}

// One field of a protobuf message.
std::string message_field(uint32_t number, const std::string& bytes) {
  std::string out;
  protozero::pbf_writer(out).add_bytes(number, bytes);
  return out;
}

std::string message_field(uint32_t number, int64_t value) {
  std::string out;
  protozero::pbf_writer(out).add_int64(number, value);
  return out;
}

std::string stats_record(int64_t seconds,
                         const std::vector<std::pair<std::string, double>>& items) {
  std::string stats = message_field(2, message_field(1, 1738367970 + seconds));
  for (const auto& [key, value] : items)
    stats += message_field(3, message_field(1, key) + message_field(16, fmt::format("{}", value)));
  return message_field(7, stats);
}

// A run whose percentages are of `total` MiB, on a host of 512 GiB. The main process has 400 MiB.
std::vector<std::string> wandb_run(const std::string& version, double total) {
  std::vector<std::string> records{
      message_field(11, message_field(5, version)),
      message_field(26, message_field(21, message_field(1, int64_t{512} << 30)))};
  for (const auto& [seconds, mib] : kCurve) {
    records.push_back(
        stats_record(static_cast<int64_t>(seconds), {{"memory_percent", mib / total * 100},
                                                     {"proc.memory.rssMB", 400},
                                                     {"proc.memory.percent", 400 / total * 100}}));
  }
  return records;
}

TEST_CASE("a .wandb file gives the RSS that W&B's own reader finds, and what the job logged") {
  for (const std::string name : {"wandb-0.16.6", "wandb-0.25.1"}) {
    const std::string file = curve_sample(name + ".wandb");
    CHECK(points_of(file).size() >= 5);
    CHECK(points_of(file) == points_of(curve_sample(name + ".csv")));
    CHECK(curve_of(file).origin.finished);
    CHECK(has_note(curve_of(file), "also logged 'host.rss_mib'"));
    CHECK_FALSE(has_note(curve_of(file), "cut off"));
    const Points logged = points_of(file, {.column = "host"});
    CHECK(std::ranges::equal(logged, kCurve, {}, &Points::value_type::second,
                             &Points::value_type::second));
    check_refused(file, {"'_step' is not known to hold a time"},
                  {.column = "host", .time_column = "_step"});
  }
}

TEST_CASE("W&B's percentage is of the cgroup's limit or of the host, as the file shows") {
  const std::string pod = wandb_file(wandb_run("0.27.0", 4000));
  for (const Options& options :
       {Options{.total = int64_t{512} << 30}, Options{.column = "memory_percent"}}) {
    CHECK(points_of(pod, options) == kCurve);
    CHECK(has_note(curve_of(pod, options), "of the cgroup's limit (3.9 GiB)"));
    CHECK(has_note(curve_of(pod, options), "page cache"));
  }
  const std::string host = wandb_file(wandb_run("0.27.0", 512 * 1024));
  CHECK(points_of(host, {.column = "memory_percent"}) == kCurve);
  CHECK(has_note(curve_of(host, {.column = "memory_percent"}), "host's memory (512 GiB)"));
  CHECK(has_note(curve_of(wandb_file(wandb_run("0.27.0", 2100))), "reached 95.2%"));
  CHECK_FALSE(has_note(curve_of(pod), "reached"));
}

TEST_CASE("the RSS that an old W&B measured of its own helper is passed over") {
  const std::string old = wandb_file(wandb_run("0.12.20", 4000));
  CHECK(points_of(old) == kCurve);
  CHECK(has_note(curve_of(old), "helper process"));
  CHECK(points_of(old, {.column = "rssMB"}).back().second == 400);
  CHECK(points_of(wandb_file(wandb_run("0.12.21", 4000))).back().second == 400);
}

TEST_CASE("a run has finished only if its exit record says so") {
  for (const auto& [exit, finished] : {std::pair{message_field(2, 60), true},
                                       {message_field(1, 137), false},
                                       {message_field(3, 1), false}}) {
    auto records = wandb_run("0.27.0", 4000);
    CHECK_FALSE(curve_of(wandb_file(records)).origin.finished);
    records.push_back(message_field(18, exit));
    CHECK(curve_of(wandb_file(records)).origin.finished == finished);
  }
}

TEST_CASE("the nodes of a shared W&B run are columns of their own") {
  std::vector<std::string> records;
  for (const auto& [seconds, mib] : kCurve) {
    records.push_back(
        stats_record(static_cast<int64_t>(seconds), {{"proc.memory.rssMB/l:gpu-1", mib}}));
    records.push_back(
        stats_record(static_cast<int64_t>(seconds), {{"proc.memory.rssMB/l:gpu-2", 5}}));
  }
  check_refused(wandb_file(records), {"2 columns", "gpu-2"});
  CHECK(points_of(wandb_file(records), {.column = "gpu-1"}) == kCurve);
}

TEST_CASE("an event file gives its scalars in each of their three forms") {
  const std::string file = curve_sample(kEventSample);
  check_refused(file, {"3 columns", "'simple/rss_mib', 'listed/rss_mib', 'packed/rss_mib'"});
  for (const char* form : {"simple", "listed", "packed"})
    CHECK_MESSAGE(points_of(file, {.column = form}) == kCurve, form);
  CHECK(curve_of(file, {.column = "simple"}).origin.began_unix_ns == 1'738'367'970'000'000'000);
}

TEST_CASE("a binary log that is cut at any byte gives the rows before the cut") {
  for (const auto& [file, column] :
       {std::pair{wandb_file(wandb_run("0.27.0", 4000)), "memory_percent"},
        {curve_sample(kEventSample), "simple"}}) {
    size_t rows = 0;
    size_t cuts_without_note = 0;
    for (size_t size = 0; size <= file.size(); ++size) {
      const auto curve = parse(file.substr(0, size), {.column = column});
      if (!curve && rows == 0) continue;
      REQUIRE_MESSAGE(curve, size);
      REQUIRE(curve->points.size() >= rows);
      rows = curve->points.size();
      REQUIRE(curve->points.back().bytes == kCurve[rows - 1].second * kMiB);
      REQUIRE_FALSE(has_note(*curve, "damaged"));
      cuts_without_note += has_note(*curve, "cut off") ? 0 : 1;
    }
    CHECK(rows == 3);
    CHECK(cuts_without_note <= 18);  // one for the end of each record
    CHECK(points_of(file + std::string(40'000, '\0'), {.column = column}) == kCurve);
  }
}

TEST_CASE("a changed byte in a binary log never gives a wrong figure") {
  std::mt19937 random(11);
  for (const auto& [whole, column] : {std::pair{curve_sample("wandb-0.25.1.wandb"), "rssMB"},
                                      {curve_sample(kEventSample), "simple"}}) {
    const Points all = points_of(whole, {.column = column});
    int shortened = 0;
    for (int round = 0; round < 300; ++round) {
      std::string file = whole;
      char& byte = file[random() % file.size()];
      byte = static_cast<char>(byte ^ (1 + random() % 127));
      const auto curve = parse(file, {.column = column});
      if (!curve) continue;
      for (const CurvePoint& point : curve->points)
        CHECK(std::ranges::count(all, point.bytes / kMiB, &Points::value_type::second) > 0);
      if (curve->points.size() == all.size()) continue;
      ++shortened;
      CHECK((has_note(*curve, "damaged") || has_note(*curve, "cut off")));
    }
    CHECK(shortened > 10);
  }
}

TEST_CASE("a record that is huge or no message is passed over") {
  auto records = wandb_run("0.27.0", 4000);
  records.insert(records.begin() + 3, {std::string(kLargestRecord + 1, 'x'), "\x3a\x7f"});
  CHECK(points_of(wandb_file(records), {.column = "memory_percent"}) == kCurve);
  CHECK(has_note(curve_of(wandb_file(records)), "damaged, first after record 3"));
  CHECK(points_of(event_file(std::span(&records[3], 1)) + curve_sample(kEventSample),
                  {.column = "simple"}) == kCurve);
  check_refused(":W&B\xe1\xbe\x07", {"version 7"});
}

// Three lines of `form`, in which {0} is the time and {1} the MiB.
std::string text_log(std::string_view form,
                     const std::array<std::string_view, 3>& times = {
                         "2026-03-01 23:59:30", "2026-03-02 00:00:00", "2026-03-02 00:00:30"}) {
  std::string text;
  for (size_t i = 0; i < 3; ++i)
    text += fmt::format(fmt::runtime(form), times[i], kCurve[i].second) + "\n";
  return text;
}

TEST_CASE("a text log gives the figure that is named as memory") {
  CHECK(points_of(curve_sample("train.log")) == kCurve);
  for (const char* form : {
           "{0} - INFO - step 30 | loss 0.1 | RAM: {1} MB",
           "[{0},123][train][INFO] - epoch=1, rss={1}MiB, vms=9GiB, lr=1e-4",
           "\x1b[32m{0}.5\x1b[0m | INFO | __main__:train:42 - RSS \x1b[1m{1}\x1b[0m MB",
           "{0}+01:00 INFO:root:Memory usage (MB): {1}",
           "{0} RAM: {1}/16384 MB (12%), VRAM: 3 GB",
           "{0} RAM {1} MB / 16 GB, RAM 12%",
           "{0} GPU 0 memory: 7 GB, CPU memory: {1} MB",
           "{0} cuda:0 util 90%, mem 7 GB | [RAM] {1} MB",
           "{0} eta: 01:02:03 time: 0.53 max mem: 7000 rss_mb: {1}",
           "{0} using {1} MB RAM, 3 GB free",
           "{0} RAM after step 30: {1} MB",
           "{0} host=a Memory usage on this node: {1}/16000 MiB",
           "{0} log_memory: step 30 RSS (pid 12): {1} MB",
           "{0} RAM - {1} MB | RAM 9 GB free of 16 GB",
           "[{0}] [utils.py:8:see_memory_usage] MA 2 GB\n[{0}] CPU Virtual Memory:  used = {1} MB",
           "{{'time': '{0}', 'loss': 0.1, 'rss_mb': {1}}}",
           "{0}\tstep\t3\tram_mib\t{1}",
           "{0},INFO,\"step 3, RAM: {1} MB\"",
       }) {
    CHECK_MESSAGE(points_of(text_log(form)) == kCurve, form);
  }
  CHECK(points_of(text_log("{0} heap {1} MB"), {.column = "heap"}) == kCurve);
  check_refused(text_log("{0} RSS: {1} MB, PSS: 3 MB"), {"'RSS', 'PSS'", "--column"});
  check_refused(text_log("{0} GPU: 90%, memory: {1} MB"), {"no row holds"});
  check_refused(text_log("{0} loss: 0.1 max mem: {1}"), {"--unit", "may be a GPU's"});
  CHECK(has_note(curve_of(text_log("{0} mem: {1} MB")), "GPU"));
}

TEST_CASE("a text log's time is its timestamp, or a figure that is named as one") {
  for (const char* form : {"[{0}] RAM: {1} MB", "I0301 {0}.123456 42 train.py:7] RAM: {1} MB",
                           "03/01/2026 {0} - INFO - eta 09:00:00 RAM: {1} MB"}) {
    const Points points = points_of(text_log(form, {"23:59:30", "00:00:00", "00:00:30"}));
    CHECK(points.back() == std::pair(points.front().first + 60, 2000.0));
  }
  CHECK(points_of(text_log("{0} RAM: {1} MB", {"1738367970.5", "1738368000.5", "1738368030.5"})) ==
        kCurve);
  CHECK(points_of(text_log("step 1, elapsed {0}, RAM {1} MB", {"0.0s", "30 s", "0:01:00"})) ==
        kCurve);
  CHECK(points_of(text_log("{0} RAM: {1} MB", {"12:59:30 PM", "01:00:00 PM", "01:00:30 PM"}))
            .back()
            .first == 13 * 3600 + 30);
  CHECK(points_of(text_log("{0} RAM: {1} MB",
                           {"2026-03-01 10:00", "2026-03-01 10:01", "2026-03-01 10:02"}))
            .back()
            .first == 120);
  check_refused(text_log("step 1 time: {0} RAM: {1} MB", {"0.5", "0.7", "0.6"}),
                {"line 3", "step's length"});
  check_refused(text_log("step {0} RAM: {1} MB", {"0", "1", "2"}), {"hold the time", "'step'"});
}

TEST_CASE("StyleGAN's log has GiB without saying so, and timestamps on other lines") {
  CHECK(
      points_of(
          "2024-04-30 09:33:01.5: I tensorflow/core/util/port.cc:113] loaded 2 of 3\n"
          "2024-04-30 09:33:02.5: I tensorflow/core/util/port.cc:113] loaded 3 of 3\n"
          "tick 0     kimg 0.0      time 22s          sec/tick 19.3    cpumem 2.50   gpumem 13.77\n"
          "tick 1     kimg 4.0      time 4h 36m 26s   sec/tick 151.7   cpumem 3.00   gpumem 10.21\n"
          "tick 2     kimg 8.0      time 1d 02h 03m   sec/tick 151.9   cpumem 3.25   gpumem "
          "6.34\n") == Points{{22, 2560}, {16586, 3072}, {93780, 3328}});
}

TEST_CASE("the ranks of a text log are told apart by any usual label") {
  for (const std::string label :
       {"[rank@]: {0}", "{0} [Rank @]", "{0} rank=@", "{0} | INFO | rank: @ |", "@: {0}",
        "[default@]:{0}", "(Worker pid=@) {0}", "{0} local_rank @/2"}) {
    const auto lines_of = [&](char rank, const char* figure) {
      std::string form = label + figure;
      std::ranges::replace(form, '@', rank);
      return text_log(form);
    };
    const std::string text = lines_of('0', " RAM: {1} MB") + lines_of('1', " RAM: 10 MB");
    check_refused(text, {"2 series", "--series"});
    CHECK_MESSAGE(points_of(text, {.series = "0"}) == kCurve, label);
    CHECK_MESSAGE(points_of(text, {.series = "sum"}).back().second == 2010, label);
  }
}

TEST_CASE("a text log that is cut at any byte of its last line gives no wrong figure") {
  const std::string whole = text_log("{0} - INFO - step 30 | RAM: {1} MB");
  for (size_t size = whole.rfind("2026"); size <= whole.size(); ++size) {
    const Points points = points_of(whole.substr(0, size));
    CHECK(points == Points(kCurve.begin(), kCurve.end() - (points.size() == 2 ? 1 : 0)));
  }
}

}  // namespace
}  // namespace oomcast::curves
