// The readers of tables and JSON, and the rules for columns, units and series.
#include <array>
#include <random>

#include "curve_checks.h"

namespace oomcast::curves {
namespace {

TEST_CASE("a table gives the same curve however it is laid out") {
  for (const std::string text : {
           "seconds,bytes\n0,1048576000\n30,1573388288\n60,2097152000\n",
           "\xef\xbb\xbfSeconds , RSS (MiB)\r\n0, 1000\r\n\r\n30, 1500.5\r\n60, 2e3",
           "time,rss_mb\r0,1000\r30,1500.5\r60,2000\r",
           "t;mem_mib\n0;1000\n30;1500,5\n60;2000\n;\n",
           "t;mem_mib\n0;1.000\n30;1.500,5\n60;2\u00a0000\n",
           "t,mem_mib\n0,\"1,000\"\n30,\"1,500.5\"\n60,\"2,000\"\n",
           "memMB\telapsed\n1000\t0\n1500.5\t30\n2000\t60\n",
           "  time   rss_mib\n  0   1000\n 30   1500,5\n 60   2000\n",
           "Memory, run 3\nExported,2025-01-31\n\ntime,rss_mib\n0,1000\n30,1500.5\n60,2000\n",
           "time,memory\nmin,MiB\n0,1000\n0.5,1500.5\n1,2000\n",
           "time,memory\n0,1000 MiB\n30,1536512K\n60,1.953125GiB\n",
           "a,time,rss_mib\n\"[1,\n 2]\",0,1000\n\"\"\"\",30,1500.5\na,time,rss_mib\n,60,2000\n",
           "time,gpu_mem_mib,mem_free_mib,rss_mib\n0,1,2,1000\n30,1,2,1500.5\n60,1,2,2000\n",
           "time,rss_mib\n-9,\n0,1000\n9,NaN\n,7\n30,1500.5\n# pause\n45,n/a\n60,2000\n",
           "time,rss_mib\n60,2000\n30,1500.5\n0,1000\n",
           "time,rss_mib\n30,1500.5\n0,1000\n60,2000\n",
       }) {
    CHECK_MESSAGE(points_of(text) == kCurve, text);
  }
  CHECK(points_of("0,1000\n30,1500.5\n60,2000\n", {.unit = memory_unit("MiB")}) == kCurve);
}

TEST_CASE("every form of time gives the same seconds") {
  const auto table = [](std::string_view name, const std::array<std::string, 3>& times) {
    return fmt::format("{},rss_mib\n{},1000\n{},1500.5\n{},2000\n", name, times[0], times[1],
                       times[2]);
  };
  for (const std::string zeros : {"", ".000", "000", "000000", "000000000"}) {
    const std::string text =
        table("time", {"1738367970" + zeros, "1738368000" + zeros, "1738368030" + zeros});
    CHECK_MESSAGE(points_of(text) == kCurve, text);
    CHECK(curve_of(text).origin.began_unix_ns == 1'738'367'970'000'000'000);
  }
  const std::string zoned = table(
      "date",
      {"2025-01-31T23:59:30.25Z", "2025-02-01T01:00:00.25+01:00", "2025-01-31 19:00:30.25-0500"});
  CHECK(curve_of(zoned).origin.began_unix_ns == 1'738'367'970'250'000'000);
  for (const std::string& text : {
           zoned,
           table("date", {"2025-01-31 23:59:30", "2025-02-01 00:00", "2025-02-01_00-00-30"}),
           table("elapsed_ms", {"0", "30000", "60000"}),
           table("minutes", {"0", "0.5", "1"}),
           table("elapsed", {"0:00:00", "0-00:00:30", "1m"}),
       }) {
    CHECK_MESSAGE(points_of(text) == kCurve, text);
  }
  CHECK(points_of(table("x", {"0", "0.5", "1"}),
                  {.time_column = "x", .time_unit = time_unit("min")}) == kCurve);
  check_refused(table("time", {"01/02/2025 10:00", "1", "2"}), {"line 2", "year first"});
  check_refused(table("time", {"45352.4167", "45352.417", "45352.4173"}), {"--time-unit d"});
  check_refused(table("time", {"1738367970", "30", "60"}), {"line 3", "'30'", "Unix seconds"});
  check_refused(table("time", {"2025-01-31T10:00:00Z", "2025-01-31T10:00:30", ""}), {"line 3"});
  check_refused(table("Step", {"0", "1", "2"}), {"'Step'", "--time-column"});
}

TEST_CASE("W&B's rows need not all have the column, and the limit picks a size or a percentage") {
  const std::string events =
      R"({"system.gpu.0.memory": 9, "_timestamp": 1738367960, "_runtime": 2}
{"system.memory_percent": 25, "system.proc.memory.rssMB": 1000, "_timestamp": 1738367970}
{"system.proc.memory.availableMB": 7, "system.proc.memory.percent": 3, "_timestamp": 1738367980}
{"system.memory_percent": 30, "system.proc.memory.rssMB": 1500.5, "_timestamp": 1738368000}
{"system.memory_percent": 50, "system.proc.memory.rssMB": 2000, "_timestamp": 1738368030}
{"system.memory_percent": 50, "system.proc.memory.rssMB": 21)";
  CHECK(points_of(events) == kCurve);
  CHECK(has_note(curve_of(events), "main process"));
  CHECK(has_note(curve_of(events), "cut off"));
  const LoggedCurve share = curve_of(events, {.limit = Limit{95, true}});
  CHECK(share.origin.column == "system.memory_percent");
  CHECK(share.origin.in_percent);
  CHECK(share.points.back().bytes / static_cast<double>(share.limit) == doctest::Approx(50. / 95));
  CHECK(points_of(events, {.total = int64_t{4000} << 20}) ==
        Points{{0, 1000}, {30, 1200}, {60, 2000}});
}

TEST_CASE("W&B's export is read without its __MIN and __MAX columns, one run at a time") {
  std::string header = "\"Relative Time (Process)\"";
  for (const char* run : {"gpu-8gb", "calm-2"}) {
    for (const char* bound : {"", "__MIN", "__MAX"})
      header += fmt::format(",\"{} - system/proc.memory.rssMB{}\"", run, bound);
  }
  const std::string text = header + R"(
"0","1000","1","1001","","",""
"10","","","","5","5","5"
"30","1500.5","1","1501","","",""
"60","2000","1","2001","6","6","6"
)";
  check_refused(text, {"2 columns", "'gpu-8gb - system/proc.memory.rssMB'", "calm-2", "--column"});
  CHECK(points_of(text, {.column = "gpu-8gb"}) == kCurve);
  CHECK(points_of(text, {.column = "8gb - system/proc.memory.rssMB__MAX"}).back().second == 2001);
  check_refused(text, {"no column is named 'brisk'", "calm-2"}, {.column = "brisk"});
}

TEST_CASE("Ray's two files give one curve, which needs a total or a limit in percent") {
  const std::string progress =
      "hist,timestamp,time_total_s,perf/cpu_util_percent,perf/ram_util_percent\n"
      "\"[1, 2]\",1738367970,9,70,25\n[],1738368000,38,70,37.5125\n[],1738368030,66,70,50\n";
  const std::string result =
      R"({"reward": NaN, "timestamp": 1738367940, "perf": {}, "config": {"memory_mb": 0}}
{"a": [-Infinity, {"timestamp": 1}], "timestamp": 1738367970, "perf": {"ram_util_percent": 25}}
{"note": "NaN \" NaN", "perf": {"ram_util_percent": 37.5125}, "timestamp": 1738368000}
{"timestamp": 1738368010, "perf": {"ram_util_percent": NaN}}
{"timestamp": 1738368030, "perf": {"ram_util_percent": 50}}
)";
  for (const std::string& text : {progress, result}) {
    CHECK(points_of(text, {.total = int64_t{4000} << 20}) == kCurve);
    check_refused(text, {"'perf/ram_util_percent'", "--total", "--limit 95%"});
  }
  check_refused("seconds,bytes\n0,5\n", {"is a size", "--total"}, {.limit = Limit{95, true}});
}

TEST_CASE("MLflow's megabytes are millions of bytes, and the file's name gives the unit") {
  const std::string text =
      "1738367970000 1048.576 0\n1738368000000 1573.388288 1\n1738368030000 2097.152 2\n";
  CHECK(points_of(text, {}, "system_memory_usage_megabytes") == kCurve);
  CHECK(points_of(text, {.unit = memory_unit_or_bytes("1e6")}) == kCurve);
  check_refused(text, {"unit of column 'log'", "--unit"});
}

TEST_CASE("mprof's children are added to the sample before them") {
  const std::string text =
      "CMDLINE python train.py\nMEM 1000.000000 1738367970.0000\n"
      "MEM 1000.500000 1738368000.0000\nCHLD 0 200.000000 1738368000.0011\n"
      "CHLD 1 300.000000 1738368000.0021\nFUNC train 1.0 1738367971.0 2.0 1738367972.0 0\n"
      "MEM 1200.000000 1738368030.0000\nCHLD 0 800.000000 1738368030.0011\n";
  CHECK(points_of(text) == kCurve);
  CHECK(points_of(text, {.column = "MEM"}).back().second == 1200);
  for (const char* cut : {"MEM 13", "MEM 1300.000000 17383", "MEM 1.0 1738368060.0\nCHLD 0 8"})
    CHECK_MESSAGE(points_of(text + cut) == kCurve, cut);
  check_refused(text + "MEM x\n", {"line 9"});
  CHECK(points_of("MEM 1.0 1738367970.0\rCHLD 0 2.0 1738367970.1\r") == Points{{0, 3}});
}

TEST_CASE("a Prometheus answer gives one series, picked by a label") {
  const auto series = [](std::string_view pod, std::string_view last) {
    return fmt::format(R"({{"metric": {{"pod": "{}"}}, "values": [[1738367970, "1048576000"],
        [1738367985.5, "NaN"], [1738368000, "1573388288"], [1738368030, "{}"]]}})",
                       pod, last);
  };
  const auto answer = [](const std::string& all) {
    return R"({"status": "success", "data": {"resultType": "matrix", "result": [)" + all + "]}}";
  };
  const std::string one = series("a", "2097152000");
  CHECK(points_of(answer(one)) == kCurve);
  CHECK(points_of("[" + one + "]") == kCurve);
  const std::string two = answer(series("b", "1") + "," + one);
  check_refused(two, {R"('{pod="b"}', '{pod="a"}')", "--column"});
  CHECK(points_of(two, {.column = R"(pod="a")"}) == kCurve);
  check_refused(answer(""), {"no series"});
  check_refused(answer(R"({"metric": {}, "value": [1738367970, "1"]})"), {"query_range"});
  check_refused(answer(R"({"metric": {}, "values": [[1738367970, "1000"]]})"), {"--unit"});
  check_refused(R"({"status": "error", "errorType": "bad_data", "error": "no end"})", {"no end"});
}

TEST_CASE("what is ambiguous or wrong is named with its line and a fix") {
  check_refused("", {"empty"});
  check_refused("seconds,bytes\n", {"no row"});
  check_refused("time,rss\n0,1000\n", {"unit of column 'rss'", "line 2", "--unit"});
  check_refused("time,rss_mib,pss_mib\n0,1,2\n", {"'rss_mib', 'pss_mib'", "--column"});
  check_refused("time,gpu_mem_mib\n0,1\n", {"'gpu_mem_mib'", "--column"});
  check_refused("time,rss_mib\n0,1\n1,about 2\n2,3\n", {"line 3", "'about 2'"});
  check_refused("time,rss_mib\n0,1\n1,-2\n2,3\n", {"line 3", "'-2'"});
  check_refused("time,rss_mib\n0,1\n1,2,5\n", {"line 3 has 3 cells"});
  check_refused("time,rss_mib\n0,1\n1,\"2\n2,3\n", {"line 3", "quote"});
  check_refused("{\"time\": 0, \"rss_mib\": 1}\n{\"time\"\n{}\n", {"line 2"});
  check_refused("time,rss_mib\n0,1\n9,2\n0,1\n1,1\n2,1\n3,1\n", {"line 4", "second run"});
  check_refused("time,rss_mib\n5,1\n0,2\n", {"line 3", "sort"}, {.in_file_order = true});

  const std::string either = "time;rss_mib\n0;1.500\n";
  check_refused(either, {"line 2", "'1.500'", "--decimal"});
  CHECK(points_of(either, {.decimal = '.'}) == Points{{0, 1.5}});
  CHECK(points_of(either, {.decimal = ','}) == Points{{0, 1500}});
}

TEST_CASE("labels and pods' names say nothing of a column's unit or kind") {
  const auto exported = [](std::string_view name) {
    return fmt::format(
        "\"Time\",{}\n2025-01-31 23:59:30,1048576000\n"
        "2025-02-01 00:00:00,1573388288\n2025-02-01 00:00:30,2097152000\n",
        name);
  };
  for (const char* name : {
           R"("container_memory_working_set_bytes{pod=""train-5d8kb""}")",
           R"("container_memory_rss_bytes{node=""gpu-1"", pod=""cache - 8gb""}")",
           R"("{__name__=""container_memory_working_set_bytes"", node=""gpu-1""}")",
           R"x("sum(container_memory_working_set_bytes{node=""gpu-1""}) by (pod)")x",
           R"(container_memory_working_set_bytes{node="gpu-1",pod="train-5d8kb"})",
           "rss_bytes node=gpu-1 pod=train-mb",
           R"("{node=""gpu-1"", pod=""train-5d8kb""}")",
           R"("container_memory_rss{pod=""a-kb""}")",
       }) {
    CHECK_MESSAGE(points_of(exported(name)) == kCurve, name);
  }
  for (const char* name : {"train-5d8kb", "train-xzqmb", "train-8gb",
                           R"("process_resident_memory_bytes{pod=""a""} / 1024")"}) {
    check_refused(exported(name), {"is unknown", "--unit"});
    CHECK_MESSAGE(points_of(exported(name), {.unit = memory_unit("bytes")}) == kCurve, name);
  }
}

TEST_CASE("ranks that log in turn are not one curve") {
  for (const std::string text : {
           "time,rank,rss_mib\n0,0,1000\n0,1,10\n30,0,1500.5\n30,1,20\n60,0,2000\n60,1,30\n",
           "time,rank,rss_mib\n0,0,1000\n30,0,1500.5\n60,0,2000\n0,1,10\n30,1,20\n60,1,30\n",
           R"([{"t":0,"rank":0,"rss_mib":1000},{"t":0,"rank":1,"rss_mib":10},
               {"t":30,"rank":1,"rss_mib":20},{"t":30,"rank":0,"rss_mib":1500.5},
               {"t":60,"rank":0,"rss_mib":2000},{"t":60,"rank":1,"rss_mib":30}])",
       }) {
    check_refused(text, {"2 series", "'rank=0', 'rank=1'", "--series sum"});
    CHECK(points_of(text, {.series = "rank=0"}) == kCurve);
    CHECK(points_of(text, {.series = "1"}) == Points{{0, 10}, {30, 20}, {60, 30}});
    CHECK(points_of(text, {.series = "sum"}) == Points{{0, 1010}, {30, 1520.5}, {60, 2030}});
    CHECK(points_of(text, {.series = "all"}).size() == 6);
    check_refused(text, {"no row has the label 'rank=2'"}, {.series = "rank=2"});
  }
  const std::string nodes =
      "t,host,pid,rss_mib\n0,a,1,5\n1,a,2,7\n2,b,1,90\n10,a,1,6\n11,a,2,8\n12,b,1,90\n";
  CHECK(points_of(nodes, {.series = "host=a,sum"}) == Points{{1, 12}, {10, 13}, {11, 14}});
  CHECK(points_of("t,pid,rss_mib\n0,7,1000\n30,7,1500.5\n60,8,2000\n") == kCurve);
}

TEST_CASE("a column for each process labels no rows") {
  for (const std::string other : {"worker-1", "worker"}) {
    const std::string text =
        "time,main," + other + "\n0,1000,7.5\n30,1500.5,8.5\n45,,8.5\n60,2000,7.5\n70\n";
    const Options options{.column = "main", .unit = memory_unit("MiB")};
    CHECK(points_of(text, options) == kCurve);
    CHECK(has_note(curve_of(text, options), "Left out 2 rows"));
  }
}

TEST_CASE("a process that has ended leaves the sum") {
  std::string text = "t,pid,rss_mib\n0,2,50\n10,2,50\n";
  for (int t = 0; t <= 100; t += 10) text += fmt::format("{},1,100\n", t);
  const Points sums = points_of(text, {.series = "sum"});
  CHECK(sums.front() == std::pair(0.0, 150.0));
  CHECK(sums.back() == std::pair(100.0, 100.0));
}

TEST_CASE("ranks without a label are refused, a cycle is noted, and a noisy leak is neither") {
  std::mt19937 random(3);
  const auto log_of = [&](int levels, int seconds_between_turns) {
    std::string text = "time,rss_mib\n";
    for (int i = 0; i < 200; ++i) {
      text += fmt::format("{},{}\n", i + i / levels * seconds_between_turns,
                          1000 + i % levels * 400 + i + random() % 40);
    }
    return text;
  };
  CHECK(!has_note(curve_of(log_of(1, 0)), "levels in turn"));
  CHECK(has_note(curve_of(log_of(4, 0)), "take 4 levels in turn"));
  for (const auto& [ranks, gap] : {std::pair(2, 0), std::pair(2, 30), std::pair(4, 30)}) {
    const std::string text = log_of(ranks, gap);
    check_refused(text, {fmt::format("take {} levels in turn", ranks), "--series all"});
    CHECK(points_of(text, {.series = "all"}).size() == 200);
  }
}

TEST_CASE("steps are a time only with the length of a step") {
  for (const std::string name : {"step", "_step", "global_step", "time_step", "epoch", "samples"}) {
    const std::string text = name + ",rss_mib\n0,1000\n12,1500.5\n24,2000\n";
    check_refused(text, {"no column is known to hold the time"});
    check_refused(text, {"'" + name + "' is not known to hold a time", "--time-unit 2.5s"},
                  {.time_column = name});
    CHECK(points_of(text, {.time_column = name, .time_unit = TimeUnit{"steps", 2.5}}) == kCurve);
  }
  check_refused("step_time,rss_mib\n0.5,1000\n0.6,1001\n", {"hold the time"});
  CHECK(points_of("epoch_time,rss_mib\n1738367970,1000\n1738368000,1500.5\n1738368030,2000\n") ==
        kCurve);
}

TEST_CASE("an export of W&B's percentage is not scaled to the host where it may be of a cgroup") {
  const Options pod{.limit = Limit{4000 * kMiB}, .total = int64_t{512} << 30};
  const std::string alone = "_runtime,system.memory_percent\n0,25\n30,37.5125\n60,50\n";
  check_refused(alone, {"W&B 0.27", "--total", "--unit percent"}, pod);
  CHECK(points_of(alone, {.limit = pod.limit, .total = int64_t{4000} << 20}) == kCurve);
  CHECK(points_of(alone, {.limit = pod.limit, .total = pod.total, .unit = memory_unit("%")})
            .back()
            .second == 256 * 1024);
  const std::string with_rss =
      "_runtime,system.memory_percent,system.proc.memory.rssMB,system.proc.memory.percent\n"
      "0,25,400,10\n30,37.5125,400,10\n60,50,800,20\n";
  CHECK(points_of(with_rss, pod) == kCurve);
  CHECK(has_note(curve_of(with_rss, pod), "--total was not used"));
}

TEST_CASE("a repeated time keeps its row, and is noted if the value differs") {
  CHECK_FALSE(has_note(curve_of("time,rss_mib\n0,900\n0,900\n"), "repeats"));
  const LoggedCurve mixed = curve_of("time,rss_mib\n0,900\n0,950\n");
  CHECK(mixed.points.size() == 2);
  CHECK(has_note(mixed, "repeats"));
}

TEST_CASE("a damaged file gives an error, or a curve in time order") {
  std::mt19937 random(7);
  const std::string marks = "\n\r\",; {}[]:.-e09N";
  for (const std::string whole :
       {"time,rss_mib\n0,\"1,000\"\n30,1500.5\n", "MEM 1.0 1738367970.0\nCHLD 0 2.0 1738367970.1\n",
        "{\"time\": \"2025-01-31T10:00:00.5Z\", \"a\": {\"rss_mib\": 1}, \"b\": [NaN]}\n",
        "[rank0] 2025-01-31 10:00:00,5 - RAM: 1.5/16 GB | time 2m 3s\n",
        R"([{"metric": {"a": "b"}, "values": [[1738367970, "2000000"]]}])"}) {
    for (int round = 0; round < 300; ++round) {
      std::string text = whole + (whole.ends_with('\n') ? whole : "");
      for (int i = 0; i < 2; ++i) text[random() % text.size()] = marks[random() % marks.size()];
      const auto curve = parse(text, {});
      CHECK_MESSAGE((curve ? !curve->points.empty() &&
                                 std::ranges::is_sorted(curve->points, {}, &CurvePoint::seconds)
                           : !curve.error().cause.empty()),
                    text);
    }
  }
}

}  // namespace
}  // namespace oomcast::curves
