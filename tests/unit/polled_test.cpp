#include <fmt/core.h>

#include <cmath>
#include <csignal>
#include <random>

#include "agent/sources/cgroupfs/kill_counters.h"
#include "agent/sources/procfs/cow_estimate.h"
#include "agent/sources/procfs/task_files.h"
#include "support.h"

namespace oomcast::test {

TEST_CASE("stat is read from the last bracket, whatever the name holds") {
  const std::string rest =
      " S 41 7 7 0 -1 4194368 900 0 12 0 1 1 0 0 20 0 3 0 5555 1000 77 18446744073709551615 1 2 3 "
      "0 0\n";
  const TaskStat stat = must(parse_stat("42 (a) R 1 (b\n)" + rest));
  CHECK(stat.comm == "a) R 1 (b\n");
  CHECK(std::tie(stat.parent_pid, stat.minor_faults, stat.major_faults, stat.threads,
                 stat.start_ticks, stat.rss_pages) == std::tuple(41, 900, 12, 3, 5555, 77));
  CHECK((stat.forked && !stat.kernel_thread));
  const std::string whole = "42 (a)" + rest;
  for (size_t cut = 0; cut < whole.find(" 2 3"); ++cut) CHECK(!parse_stat(whole.substr(0, cut)));
}

TEST_CASE("status, cgroup and smaps_rollup") {
  const TaskStatus status = parse_status(
      "Name:\tRssAnon: 9 kB\nVmHWM:\t  30 kB\nRssAnon:\t  20 kB\nSigCgt:\t0000000000000200\n");
  CHECK(must(status.memory).anon == 20 * 1024);
  CHECK((status.catches(SIGUSR1) && !status.catches(SIGUSR2)));
  CHECK(!parse_status("Name:\tzombie\nState:\tZ\n").memory);
  const TaskStatus in_gvisor = parse_status("Name:\tjob\nVmSize:\t90 kB\nVmRSS:\t40 kB\n");
  CHECK((must(in_gvisor.memory).anon == 40 << 10 && in_gvisor.code_bytes == 90 << 10));
  CHECK(!parse_status("Name:\tzombie\nVmSize:\t0 kB\nVmRSS:\t0 kB\n").memory);
  CHECK(parse_memory_cgroup("5:cpu:/a\n4:blkio,memory:/b:c\n0::/d\n") == "/b:c");
  CHECK(parse_memory_cgroup("1:name=memory:/a\n0::/d\n") == "/d");
  const char* rollup = "[rollup]\nPss_Shmem: 10 kB\nPrivate_Dirty: 40 kB\nAnonymous: 100 kB\n";
  CHECK(must(parse_shared_anon(rollup, 10 << 10)) == 70 << 10);
  CHECK(must(parse_shared_anon(rollup, 40 << 10)) == 60 << 10);
  const std::string freed = std::string(rollup) + "LazyFree: 50 kB\nPrivate_Clean: 55 kB\n";
  CHECK(must(parse_shared_anon(freed, 40 << 10)) == 10 << 10);
  CHECK(!parse_shared_anon("", 0));
}

TEST_CASE("copies are separated from leaks and churn between rare measurements") {
  std::mt19937 random(5);
  const auto draw = [&](double most) { return std::uniform_real_distribution(0.0, most)(random); };
  for (int round = 0; round < 50; ++round) {
    const double pool = round % 5 == 0 ? 0 : 100 + draw(100);
    const double leak = draw(5);
    const double churn = round % 5 == 0 ? draw(200) : draw(2);
    CowEstimate estimate(0, mib(300));
    CowEstimate sibling = estimate;
    std::optional<CowEstimate::FaultMix> mix;
    const auto copied_at = [&](double t) { return pool * -std::expm1(-t / 20); };
    int measurements = 0;
    double measured_at = 0;
    double copy_rate = 0;  // the mean between the last two measurements
    double drift = 0;
    for (int second = 1; second < 100; ++second) {
      const double t = second;
      const double copied = copied_at(t);
      const CowEstimate::Usage usage{t, mib(300 + leak * t), mib(copied + (leak + churn) * t)};
      if (estimate.due() <= t) {
        mix = estimate.measure(usage, mib(300 - copied));
        copy_rate = (copied - copied_at(measured_at)) / (t - measured_at);
        measured_at = t;
        ++measurements;
      }
      CHECK(std::abs(must(estimate.copied(usage, mix)) - mib(copied)) < mib(12));
      // The sibling is never measured, so its errors add up. It has none while copies outweigh
      // churn. After that, faults are scaled by the last measured share of copies, which overstates
      // a decaying copy rate by its fall times the share of churn.
      if (copy_rate <= churn)
        drift += (copy_rate - (copied - copied_at(t - 1))) * churn / (copy_rate + churn);
      CHECK(std::abs(must(sibling.copied(usage, mix)) - mib(copied)) < mib(drift + 0.1));
    }
    CHECK(measurements < 12);
  }
  CowEstimate old;
  old.measure({0, mib(300), mib(900)}, mib(100));
  CHECK(!old.copied({1, mib(300), mib(900)}, CowEstimate::FaultMix{1, 0}));
}

TEST_CASE("a counted kill goes to the worst process that exited, and to the fullest level") {
  const Scratch tree;
  const auto count = [&](int kills) {
    tree.write("a/b/memory.events", "");
    tree.write("a/b/memory.events.local", fmt::format("oom 0\noom_kill {}\n", kills));
  };
  const auto task = [](int32_t pid, const char* cgroup, double size) {
    return TaskReading{{.key = {pid, 1}, .cgroup = cgroup, .memory = {.anon = mib(size)}}};
  };
  const Snapshot full{.domains = {{.cgroup = "/a", .limit = 100, .anon = 99},
                                  {.cgroup = "/a/b", .limit = 90, .anon = 50}}};
  KillCounters counters({.v2 = true, .folder = tree.path});
  count(7);
  CHECK(counters.update({"/a/b/c"}, {task(9, "/a/b", 1)}, full).empty());
  count(8);
  CHECK(counters.update({"/a/b/c"}, {}, {}).empty());
  CHECK(counters.has_pending());
  const auto kills = counters.update(
      {"/a/b/c"}, {task(2, "/a/b/c", 10), task(3, "/a/b", 20), task(4, "/z", 30)}, {});
  REQUIRE(kills.size() == 1);
  CHECK(kills[0].victim.key.pid == 3);
  CHECK(kills[0].cgroup == "/a");

  count(9);
  CHECK(counters.update({"/a/b/c"}, {}, {}).empty());
  CHECK(counters.match_pending({task(5, "/a/b", 20)}).at(0).victim.key.pid == 5);

  count(10);
  for (int i = 0; i < 5; ++i) CHECK(counters.update({}, {}, {.time_ns = ns(0.01 * i)}).empty());
  const auto unseen = counters.update({}, {}, {.time_ns = ns(1)});
  REQUIRE(unseen.size() == 1);
  CHECK(unseen[0].victim.key.pid == 0);
  CHECK(!counters.has_pending());
}

TEST_CASE("a full cgroup that vanishes is given the kill that the host counted") {
  for (const int64_t used : {10, 95}) {
    const Scratch tree;
    tree.write("a/memory.oom_control", "oom_kill 0\n");
    KillCounters counters({.folder = tree.path});
    counters.update({"/a"}, {}, {.domains = {{.cgroup = "/a", .limit = 100, .anon = used}}}, 5);
    std::filesystem::remove_all(tree.path / "a");
    CHECK(counters.update({}, {{{.key = {3, 1}, .cgroup = "/a"}}}, {}, 6).size() ==
          (used > 90 ? 1 : 0));
  }
}

TEST_CASE("sizes read as Slurm, Docker and Kubernetes write them") {
  for (const char* text :
       {"1536M", "1.5Gi", "1.5GB", " 1.5 gib ", "1536m", "1572864K", "1610612736", "1610612736B"}) {
    CHECK(must(parse_size(text)) == mib(1536));
  }
  for (const char* text :
       {"", "G", "4000", "-1G", "1e3", "1.2.3G", "4X", "4GBB", "4bb", "9999999999T"})
    CHECK(!parse_size(text));
}

}  // namespace oomcast::test
