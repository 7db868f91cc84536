#include <csignal>

#include "agent/analysis/track/placement.h"
#include "agent/sources/killers/numa.h"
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

double kubelet_threshold(const std::string& flags, std::string_view config) {
  double most = 0;
  for (const Amount& amount : parse_kubelet(words("kubelet " + flags), config))
    most = std::max(most, amount.of(10'000 * kMiB));
  return most / kMiB;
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
