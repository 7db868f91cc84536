#include <csignal>

#include "agent/analysis/track/placement.h"
#include "agent/sources/killers/numa.h"
#include "agent/sources/killers/slurm_limits.h"
#include "agent/sources/killers/strikes.h"
#include "agent/sources/killers/thresholds.h"
#include "exporters/text/advice.h"
#include "exporters/text/messages.h"
#include "support.h"

namespace oomcast::test {
namespace {

std::string words(std::string text) {
  std::ranges::replace(text, ' ', '\0');
  return text;
}

// In MiB, on the host or on the cgroup of all pods.
double kubelet_threshold(const std::string& flags, std::string_view config,
                         const std::vector<std::string>& drop_ins = {}, bool of_pods = false) {
  std::vector<DomainSample> domains{{.kind = DomainKind::host, .limit = mib(10'000)},
                                    {.cgroup = "/kubepods.slice", .limit = mib(8000)}};
  apply_kubelet(parse_kubelet(words("kubelet " + flags), config, drop_ins), domains);
  return static_cast<double>(domains.at(of_pods ? 1 : 0).killer_margin) / kMiB;
}

// Of a task with 100 anonymous bytes, of which 40 are huge pages, 20 shared, 300 of cache and 8 of
// the kernel's, of which 5 can be reclaimed.
int64_t counted_by_slurm(const TaskAccounting& accounting) {
  DomainSample job;
  add_task(job,
           must(Counters::parse(accounting.v2
                                    ? "anon 100\nfile 320\nkernel 8\nshmem 20\nanon_thp 40\n"
                                      "inactive_file 200\nactive_file 100\nslab_reclaimable 5\n"
                                    : "total_cache 320\ntotal_rss 100\ntotal_shmem 20\n")),
           accounting);
  return job.used();
}

// A leak of `rate` MiB a second, whose limit changes at second `when`.
std::map<int, Forecast> resized(double rate, double from, double to, int when, int until) {
  Job job{[=](double t) { return Usage{.main = rate * t}; }};
  Analyzer analyzer;
  std::map<int, Forecast> forecasts;
  for (int t = 0; t <= until; ++t) {
    job.limit = t < when ? from : to;
    forecasts[t] = analyzer.add(job.at(t)).domains.front().forecast;
  }
  return forecasts;
}

// The kills that a signal at second `t` makes, in a job whose workers leak 10 MiB a second.
std::vector<KillEvent> kills_at(int t, Killer killer, const std::string& sender,
                                int32_t sender_pid = 7) {
  const Job job{[](double time) { return Usage{.workers = 10 * time}; }};
  Strikes strikes;
  Snapshot snapshot;
  for (int i = t - 2; i < t; ++i) {
    snapshot = job.at(i);
    snapshot.domains.front().killer = killer;
    snapshot.domains.front().killer_margin = killer == Killer::kernel ? 0 : mib(200);
    strikes.judge({}, snapshot, true);
  }
  ProcessSample& victim = snapshot.processes.back();
  victim.facts.command = Command::task_runner;
  if (sender.empty()) {
    victim.end_ns = snapshot.time_ns;
    return strikes.judge({}, snapshot, false);
  }
  return strikes.judge(
      {{.victim = victim, .trigger_pid = sender_pid, .signal = SIGKILL, .sender = sender}},
      snapshot, true);
}

// At second 60 of a leak that fills the limit at second 80.
DomainState with_time_limit(double ends_at) {
  const Job job{[](double t) { return Usage{.main = 10 * t}; }};
  Analyzer analyzer;
  DomainState domain;
  for (int t = 0; t <= 60; ++t) {
    Snapshot snapshot = job.at(t);
    for (ProcessSample& process : snapshot.processes) process.facts.hpc_job = "7";
    snapshot.slurm_jobs["7"].end_unix = static_cast<int64_t>(1.7e9 + ends_at);
    domain = analyzer.add(snapshot).domains.front();
  }
  return domain;
}

}  // namespace

TEST_CASE("Ray's and earlyoom's settings") {
  CHECK(must(parse_ray(Environment(""))).of(1000) == doctest::Approx(50));
  CHECK(must(parse_ray(
                 Environment(words("RAY_memory_usage_threshold=0.5 RAY_min_memory_free_bytes=70"))))
            .of(1000) == 70);
  CHECK_FALSE(parse_ray(Environment("RAY_memory_monitor_refresh_ms=0")));
  CHECK(must(parse_earlyoom(words("earlyoom -r 3600"))).memory.of(1000) == 100);
  CHECK(must(parse_earlyoom(words("earlyoom -m 4,2 -s100"))).memory.of(1000) == 40);
  CHECK(must(parse_earlyoom(words("earlyoom -nm4 -s100"))).swap.of(1000) == 1000);
  CHECK(must(parse_earlyoom(words("earlyoom -M 2"))).memory.of(10'000) == 2048);
  CHECK_FALSE(parse_earlyoom(words("earlyoom --dryrun")));
}

TEST_CASE("a kubelet's thresholds, from flags, YAML and JSON") {
  CHECK(kubelet_threshold("", "") == 100);
  CHECK(kubelet_threshold("--eviction-hard=nodefs.available<10%,memory.available<1Gi", "") == 1024);
  CHECK(kubelet_threshold(
            "", "evictionHard:\r\n  # memory.available: 9Gi\r\n  memory.available: \"5%\"\r\n") ==
        500);
  CHECK(
      kubelet_threshold(
          "",
          R"({"evictionSoftGracePeriod": {"memory.available": "90s"}, "evictionSoft": {"memory.available": "750Mi"}})") ==
      750);
  CHECK(kubelet_threshold(
            "", "evictionHard:\n  nodefs.available: 5%\nother:\n  memory.available: 1Gi\n") == 0);
}

TEST_CASE("only the hard threshold holds for the cgroup of all pods") {
  const auto of_pods = [](const std::string& flags, std::string_view config) {
    return kubelet_threshold(flags, config, {}, true);
  };
  const std::string both =
      "--eviction-hard=memory.available<5% --eviction-soft=memory.available<2Gi";
  CHECK(kubelet_threshold(both, "") == 2048);
  CHECK(of_pods(both, "") == 400);
  CHECK(of_pods(both + " --enforce-node-allocatable=", "") == 0);
  CHECK(of_pods(both, "enforceNodeAllocatable:\n- kube-reserved\n- pods\n") == 400);
  CHECK(of_pods(both, R"({"enforceNodeAllocatable": ["none"], "podsPerCore": 2})") == 0);
  CHECK(of_pods(both, "enforceNodeAllocatable: []\n") == 0);
}

TEST_CASE("a kubelet's drop-in files change single thresholds, and its flags whole maps") {
  const std::string disk = "evictionHard:\n  nodefs.available: 5%\n";
  const std::string large = "evictionHard:\n  memory.available: 1Gi\n";
  CHECK(kubelet_threshold("", "", {disk}) == 100);
  CHECK(kubelet_threshold("", large, {disk}) == 1024);
  CHECK(kubelet_threshold("", disk,
                          {large, R"({"evictionHard": {"memory.available": "300Mi"}})"}) == 300);
  CHECK(kubelet_threshold("", large, {"evictionHard:\n  memory.available: null\n"}) == 0);
  CHECK(kubelet_threshold("--eviction-hard=nodefs.available<5%", "", {large}) == 0);
  CHECK(kubelet_threshold("--eviction-hard=", large) == 0);
  CHECK(kubelet_threshold("", "evictionHard: {}\n") == 0);
  CHECK(kubelet_threshold("", "evictionHard:\nport: 1\n") == 100);
  CHECK(
      kubelet_threshold(
          "", R"({"evictionHard": null, "evictionMinimumReclaim": {"memory.available": "1Gi"}})") ==
      100);
  CHECK(kubelet_threshold("", disk + "mergeDefaultEvictionSettings: true\n") == 100);
  CHECK(kubelet_threshold("", disk, {"mergeDefaultEvictionSettings: true\n"}) == 0);
  CHECK(kubelet_threshold("", "evictionHard:") == 100);
}

TEST_CASE("active cache counts towards an eviction only as far as reclaim leaves it") {
  const DomainSample node{.page_cache = mib(100'000), .active_cache = mib(97'000)};
  CHECK(cache_at_eviction(node, 100 * kMiB) == 100 * kMiB);
  CHECK(cache_at_eviction(node, 1024 * kMiB) / kMiB == doctest::Approx(11'170).epsilon(0.01));
  CHECK(cache_at_eviction(node, 4096 * kMiB) == 97'000 * kMiB);
}

TEST_CASE("what OverMemoryKill measures") {
  const std::string linux_plugin = "JobAcctGatherType=jobacct_gather/linux\n";
  CHECK(parse_slurm(linux_plugin + "JobAcctGatherParams=OverMemoryKill\n") == SlurmMeasure::rss);
  CHECK(parse_slurm(linux_plugin + "jobacctgatherparams = UsePss,OverMemoryKill") ==
        SlurmMeasure::proportional);
  CHECK_FALSE(parse_slurm(linux_plugin + "#JobAcctGatherParams=OverMemoryKill\n"));
  CHECK_FALSE(parse_slurm("JobAcctGatherParams=OverMemoryKill\n"));
  const std::string cgroup = "JobAcctGatherType=jobacct_gather/cgroup\nJobAcctGatherParams=";
  CHECK(parse_slurm(cgroup + "UsePss,OverMemoryKill") == SlurmMeasure::cgroup);
  CHECK(parse_slurm(cgroup + "OverMemoryKill,no_file_cache") == SlurmMeasure::cgroup_no_file_cache);
}

TEST_CASE("what each release of Slurm counts of a task's cgroup") {
  CHECK(parse_release("slurm-wlm 22.05.8\n") == 22'05'08);
  CHECK(parse_release("slurm 26.05.0-0rc1") == 26'05'00);
  CHECK(parse_release("\nversion = \"3.0.0.dev0\"") == 3'00'00);
  CHECK_FALSE(parse_release("slurm 22"));
  CHECK(counted_by_slurm({.v2 = false, .release = 25'11'00}) == 100);
  CHECK(counted_by_slurm({.release = 23'02'05}) == 140);
  CHECK(counted_by_slurm({.release = 23'02'06}) == 100);
  CHECK(counted_by_slurm({.release = 23'11'00}) == 428);
  CHECK(counted_by_slurm({.release = 25'05'03, .no_file_cache = true}) == 428);
  CHECK(counted_by_slurm({.release = 25'11'00, .no_file_cache = true}) == 128);
  CHECK(counted_by_slurm({.release = 25'11'00, .limited = true}) == 123);
}

TEST_CASE("NUMA nodes and their reserves") {
  CHECK(parse_node_list("0,2-3\n") == 0b1101);
  CHECK(parse_node_list("63-70") == uint64_t{1} << 63);
  CHECK(parse_reserved_pages(
            "Node 1, zone DMA\n  min 5\n  managed 40\n  protection: (0, 90, 90, 90)\n"
            "Node 1, zone Normal\n  min 7\n  managed 900\n  protection: (0, 0, 0, 0)\n")
            .at(1) == 47);
}

TEST_CASE("a signal is a kill for memory only near the sender's threshold") {
  CHECK(kills_at(60, Killer::ray, "raylet").at(0).killer == Killer::ray);
  CHECK(kills_at(30, Killer::ray, "raylet").empty());
  CHECK(kills_at(78, Killer::kernel, "systemd-oomd").at(0).killer == Killer::other);
  CHECK(kills_at(50, Killer::kernel, "systemd-oomd").empty());
  CHECK(kills_at(78, Killer::kernel, "python", 100).empty());  // the trainer ends its own worker
  CHECK(kills_at(60, Killer::ray, "").at(0).victim_inferred);
  CHECK(kills_at(55, Killer::ray, "").empty());
}

TEST_CASE("a kernel's kill explains later signals only in its own job") {
  const auto kills_after_one_in = [](const std::string& cgroup) {
    Snapshot snapshot = kLeak.at(60);
    snapshot.domains.front().killer = Killer::ray;
    snapshot.domains.front().killer_margin = mib(200);
    Strikes strikes;
    strikes.judge({{.victim = {.cgroup = cgroup}, .domain = DomainKind::cgroup, .cgroup = cgroup}},
                  snapshot, true);
    ProcessSample victim = snapshot.processes.back();
    victim.facts.command = Command::task_runner;
    return strikes
        .judge({{.time_ns = ns(1), .victim = victim, .signal = SIGKILL, .sender = "raylet"}},
               snapshot, true)
        .size();
  };
  CHECK(kills_after_one_in("/job") == 0);
  CHECK(kills_after_one_in("/another") == 1);
}

TEST_CASE("each worker that Ray ends at once is a kill, though the first has freed enough") {
  const Job job{[](double t) { return Usage{.workers = t < 60 ? 10 * t : 0}; }};
  Strikes strikes;
  const auto kills_by = [&](double t, const std::vector<size_t>& workers) {
    Snapshot snapshot = job.at(t);
    snapshot.domains.front().killer = Killer::ray;
    snapshot.domains.front().killer_margin = mib(200);
    std::vector<KillEvent> signals;
    for (const size_t worker : workers) {
      signals.push_back({.time_ns = snapshot.time_ns,
                         .victim = snapshot.processes.at(worker),
                         .trigger_pid = 7,
                         .signal = SIGKILL,
                         .sender = "raylet"});
      signals.back().victim.facts.command = Command::task_runner;
      signals.back().victim.memory.anon = mib(static_cast<double>(worker));
    }
    std::vector<int32_t> pids;
    for (const KillEvent& kill : strikes.judge(signals, snapshot, true))
      pids.push_back(kill.victim.key.pid);
    return pids;
  };
  kills_by(59, {});
  CHECK(kills_by(60, {1, 2}) == std::vector{101, 102});
  CHECK(kills_by(60.1, {3}) == std::vector{103});
  CHECK(kills_by(65, {4}).empty());
}

TEST_CASE("the workers that Ray ends at once make one report") {
  Analyzer analyzer;
  analyzer.add(kLeak.at(59));
  Snapshot snapshot = kLeak.at(60);
  for (const size_t worker : {1U, 2U}) {
    snapshot.kills.push_back({.time_ns = snapshot.time_ns,
                              .victim = snapshot.processes.at(worker),
                              .trigger_tid = 7,
                              .killer = Killer::ray});
  }
  const auto reports = analyzer.add(snapshot).new_reports;
  REQUIRE(reports.size() == 1);
  CHECK(reports.front().victims.size() == 2);
}

TEST_CASE("Ray takes its newest task, and from 2.56 first an idle worker that has grown") {
  const auto victim = [](bool kills_idle_first, double idle_size) {
    Snapshot snapshot{.time_ns = ns(10),
                      .domains = {{.kind = DomainKind::host,
                                   .limit = mib(10'000),
                                   .killer = Killer::ray,
                                   .kills_idle_first = kills_idle_first}}};
    const auto add = [&](int32_t pid, const char* comm, double size) {
      snapshot.processes.push_back({.key = {pid, pid},
                                    .facts = {.comm = comm, .command = Command::task_runner},
                                    .memory = {.anon = mib(size)}});
    };
    add(2, "ray::train", 4000);
    add(3, "ray::IDLE", idle_size);
    add(4, "ray::load", 200);
    add(5, "ray::IDLE", idle_size / 2);
    return must(Analyzer().add(snapshot).domains.front().forecast.victim).pid;
  };
  CHECK(victim(false, 800) == 4);
  CHECK(victim(true, 800) == 3);
  CHECK(victim(true, 60) == 4);
}

TEST_CASE("a limit that is raised far enough ends the alarm at once") {
  // Under the first limit the kill is at second 800.
  const auto far = resized(1, 1000, 2200, 700, 1500);
  CHECK(far.at(699).alarm);
  for (const int t : {700, 701, 900, 1200}) {
    const Countdown left = must(far.at(t).kill);
    CHECK_FALSE(far.at(t).alarm);
    CHECK(left.seconds == doctest::Approx(2000 - t).epsilon(0.02));
    CHECK(left.earliest > 0.8 * left.seconds);
  }
  CHECK(far.at(1300).alarm);
  for (const auto& [t, forecast] : resized(1, 1000, 1100, 700, 890))
    CHECK((forecast.alarm || t < 699));
}

TEST_CASE("a limit that is lowered raises the alarm at once") {
  for (const double from : {50'000, 1'000'000}) {
    const auto forecasts = resized(1, from, 2350, 2000, 2100);
    CHECK_FALSE(forecasts.at(1999).alarm);
    for (const int t : {2000, 2001, 2100}) {
      const Countdown left = must(forecasts.at(t).kill);
      CHECK(forecasts.at(t).alarm);
      CHECK(left.seconds == doctest::Approx(2150 - t).epsilon(0.05));
    }
    const Countdown later = must(forecasts.at(2001).kill);
    CHECK(later.earliest > 0.8 * later.seconds);
  }
}

TEST_CASE("a kill after the time limit is no kill, and one before it gets the limit that lasts") {
  const DomainState short_job = with_time_limit(70);
  CHECK((short_job.forecast.outlook == Outlook::fits && !short_job.forecast.alarm));
  CHECK(mentions(remedy_text(short_job.diagnosis), "fits until the job ends"));
  const DomainState long_job = with_time_limit(300);
  CHECK(long_job.forecast.alarm);
  CHECK(must(long_job.diagnosis.limit_until_end) / kMiB == doctest::Approx(3500).epsilon(0.05));
  CHECK(with_time_limit(40).forecast.alarm);  // it was given more time
}

TEST_CASE("the kubelet takes the pod of lower priority among those above their request") {
  Snapshot snapshot{
      .time_ns = ns(10),
      .domains = {{.kind = DomainKind::host, .limit = mib(10'000), .killer = Killer::kubelet}}};
  const auto add = [&](int32_t pid, double size, int32_t score_adj, int32_t priority) {
    snapshot.processes.push_back({.key = {pid, 1},
                                  .cgroup = "/kubepods/pod" + std::to_string(pid) + "/c",
                                  .memory = {.anon = mib(size)},
                                  .oom_score_adj = score_adj,
                                  .pod_priority = priority});
  };
  add(1, 5000, 400, 0);  // within its request
  add(2, 3000, 1000, 10);
  add(3, 300, 990, 0);
  CHECK(must(Analyzer().add(snapshot).domains.front().forecast.victim).pid == 3);
}

TEST_CASE("a Slurm job is known by a path that lacks its number") {
  const CgroupIds ids =
      ids_in_cgroup("/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_2/user/task_0");
  CHECK((ids.in_slurm_job && ids.hpc_job.empty() && ids.hpc_step == "2"));
  CHECK_FALSE(ids_in_cgroup("/system.slice/slurmstepd.scope/system").in_slurm_job);
}

}  // namespace oomcast::test
