// Whose a job is, what its owner is told, and how owners share what is bounded.
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "agent/analysis/track/placement.h"
#include "agent/monitor/notifier.h"
#include "agent/monitor/state_keeper.h"
#include "agent/sources/kubernetes/pods.h"
#include "exporters/events/pod_events.h"
#include "exporters/prometheus/metrics.h"
#include "support.h"

namespace oomcast::test {
namespace {

// One process under a limit of its own, which grows by `rate` MiB a second from 200 MiB.
struct Tenant {
  std::string name_space;  // if it is empty, the process is in a Slurm job
  uint32_t uid = 0;
  double rate = 0;
  double limit = 1000;
  bool restarts = false;  // it is killed at its limit, and starts again
};

std::string cgroup_of(const Tenant& tenant, int32_t number) {
  return tenant.name_space.empty()
             ? "/slurm/uid_1/job_" + std::to_string(number)
             : "/kubepods/pod" + std::string(32, static_cast<char>('0' + number));
}

void add_tenant(Snapshot& snapshot, const Tenant& tenant, int32_t number, int t) {
  const int life = tenant.restarts ? static_cast<int>((tenant.limit - 200) / tenant.rate) : 1 << 20;
  const auto process_at = [&](int then) {
    const int run = then / life;
    ProcessSample process{.key = {1000 * number + run, ns(999 + run * life)},
                          .facts = {.comm = "python",
                                    .program = "train.py",
                                    .command = Command::python,
                                    .torch = true},
                          .cgroup = cgroup_of(tenant, number),
                          .memory = {.anon = mib(200 + tenant.rate * (then % life))},
                          .uid = tenant.uid};
    if (tenant.name_space.empty()) process.facts.hpc_job = std::to_string(number);
    return process;
  };
  const ProcessSample process = process_at(t);
  if (t > 0 && t % life == 0) {
    ProcessSample& victim = snapshot.processes.emplace_back(process_at(t - 1));
    victim.end_ns = snapshot.time_ns;
    snapshot.kills.push_back(
        {snapshot.time_ns, victim, DomainKind::cgroup, victim.cgroup, mib(tenant.limit)});
  }
  snapshot.processes.push_back(process);
  snapshot.domains.push_back({.cgroup = process.cgroup,
                              .id = static_cast<uint64_t>(number),
                              .limit = mib(tenant.limit),
                              .anon = process.memory.anon});
  snapshot.user_names[tenant.uid] = "user" + std::to_string(tenant.uid);
  if (tenant.name_space.empty()) {
    snapshot.slurm_jobs[process.facts.hpc_job] = {.account = "vision"};
    return;
  }
  snapshot.containers[process.cgroup] = {tenant.name_space, "train-0", "main"};
  snapshot.pod_owners[tenant.name_space + "/train-0"] = "StatefulSet/train";
  snapshot.pod_labels[tenant.name_space + "/train-0"] = {{"label_team", tenant.name_space + "s"}};
}

// `shared` is a cgroup above them, with a limit of `shared_limit` MiB.
Snapshot node_at(const std::vector<Tenant>& tenants, int t, const std::string& shared = "",
                 double shared_limit = 1e5) {
  Snapshot snapshot{.time_ns = ns(1000 + t), .unix_ns = ns(1.7e9 + t)};
  int32_t number = 0;
  for (const Tenant& tenant : tenants) add_tenant(snapshot, tenant, ++number, t);
  if (!shared.empty()) {
    DomainSample all{.cgroup = shared, .id = 99, .limit = mib(shared_limit)};
    for (const DomainSample& domain : snapshot.domains) all.anon += domain.anon;
    snapshot.domains.push_back(all);
  }
  snapshot.cgroup_ids = cgroup_ids_in(snapshot);
  return snapshot;
}

std::vector<std::string> series_of(const std::string& metrics, const std::string& name) {
  std::vector<std::string> found;
  std::istringstream lines(metrics);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("oomcast_" + name + "{")) found.push_back(line);
  }
  return found;
}

TEST_CASE("property: a store that is full takes only from the owner and the job with the most") {
  std::mt19937 random(23);
  for (int round = 0; round < 200; ++round) {
    std::vector<std::pair<Share, size_t>> all(random() % 60);
    std::map<std::string, size_t> had;
    for (size_t i = 0; i < all.size(); ++i) {
      all[i] = {{std::to_string(random() % 4 * (random() % 2)), std::to_string(random() % 3)}, i};
      ++had[all[i].first.owner];
    }
    const size_t most = 1 + random() % 40;
    auto kept = all;
    trim_fairly(kept, most, [](const auto& item) { return item.first; });
    REQUIRE(kept.size() == std::min(most, all.size()));
    CHECK(std::ranges::is_sorted(kept, {}, [](const auto& item) { return item.second; }));
    std::map<std::string, size_t> has;
    size_t largest = 0;
    for (const auto& [share, age] : kept) largest = std::max(largest, ++has[share.owner]);
    for (const auto& [owner, count] : had)
      CHECK((has[owner] == count || has[owner] + 1 >= largest));
    for (const auto& item : all) {
      const auto is_older_twin = [&](auto& one) {
        return one.first == item.first && one.second < item.second;
      };
      if (std::ranges::count(kept, item) == 0) CHECK(std::ranges::none_of(kept, is_older_twin));
    }
  }
}

TEST_CASE("pod labels have the names that kube-state-metrics gives them") {
  CHECK(prometheus_label_name("app.kubernetes.io/part-of") == "label_app_kubernetes_io_part_of");
  CHECK(prometheus_label_name("costCenter") == "label_cost_center");
  CHECK(prometheus_label_name("Team") == "label_team");
}

TEST_CASE("a job's limit is its owner's, and one above jobs is the node's, even with one tenant") {
  Analyzer analyzer;
  const std::string metrics =
      metrics_text(analyzer.add(node_at({{"nlp"}, {"", 7}}, 0, "/kubepods")), {}, {});
  CHECK(series_of(metrics, "workload_info").size() == 2);
  CHECK(mentions(
      metrics,
      R"(workload_info{workload="train.py",hpc_job="2",user="user7",account="vision"} 1)"));
  CHECK(mentions(
      metrics,
      R"(workload_info{workload="train.py",namespace="nlp",pod="train-0",container="main",)"
      R"(owner_kind="StatefulSet",owner_name="train",label_team="nlps"} 1)"));
  CHECK(series_of(metrics, "domain_owner_info").size() == 2);
  CHECK_FALSE(mentions(metrics, R"(domain_owner_info{kind="cgroup",cgroup="/kubepods",)"));

  Snapshot unnamed = node_at({{"nlp"}, {"", 7}}, 1, "/kubepods");
  unnamed.containers.clear();
  unnamed.pod_owners.clear();
  unnamed.pod_labels.clear();
  const std::string restarted = metrics_text(after_restart(analyzer).add(unnamed), {}, {});
  CHECK(series_of(restarted, "workload_info") == series_of(metrics, "workload_info"));
}

TEST_CASE("a Slurm job's limit is its user's at the level above its steps, and Slurm's is not") {
  for (const auto& [level, is_users] :
       std::map<std::string, bool>{{"/slurm/uid_7/job_1", true},
                                   {"/system.slice/slurmstepd.scope/sEKNKTV3WPV500", true},
                                   {"/slurm", false}}) {
    Snapshot snapshot = node_at({{"", 7}}, 0);
    snapshot.domains[0].cgroup = level;
    snapshot.processes[0].cgroup = level + (is_users ? "" : "/uid_7/job_1") + "/step_0/user/task_0";
    snapshot.cgroup_ids = cgroup_ids_in(snapshot);
    CHECK(Analyzer().add(snapshot).domains[0].owner.has_value() == is_users);
  }
}

TEST_CASE("advice comes with the alarm, is one series throughout, and stays after the kill") {
  Analyzer analyzer;
  std::set<std::string> seen;
  std::string metrics;
  for (int t = 0; t <= 82; ++t) {
    const NodeState state = analyzer.add(node_at({{"", 7, 10, 1000, true}}, t));
    metrics = metrics_text(state, {}, {});
    const auto advice = series_of(metrics, "workload_advice_info");
    CHECK(advice.size() == (state.domains[0].forecast.alarm || t >= 80 ? 1 : 0));
    if (t < 80) seen.insert(advice.begin(), advice.end());
  }
  CHECK(seen.size() == 1);
  CHECK(mentions(metrics,
                 R"(workload_killed_run_seconds_total{workload="train.py",hpc_job="1"} 81)"));
}

TEST_CASE("another user's job of the same name inherits no kill and no advice") {
  Analyzer analyzer;
  for (int t = 0; t <= 80; ++t) analyzer.add(node_at({{"", 7, 10, 1000, true}}, t));
  Snapshot next = node_at({{"", 8}}, 81);
  next.processes[0].key = {5, ns(1081)};
  const WorkloadState state = analyzer.add(next).workloads.begin()->second;
  CHECK(state.owner.user == "user8");
  CHECK(state.oom_kills == 0);
  CHECK(state.last_kill == nullptr);
}

TEST_CASE("the likely victim of another tenant's leak learns nothing of that tenant") {
  Analyzer analyzer;
  std::vector<std::string> advice;
  for (int t = 0; t < 70; ++t) {
    Snapshot snapshot =
        node_at({{"grower", 0, 10, 1e5}, {"calm", 0, 0, 1e5}}, t, "/kubepods", 1200);
    snapshot.processes[1].oom_score_adj = 1000;
    advice = series_of(metrics_text(analyzer.add(snapshot), {}, {}), "workload_advice_info");
  }
  REQUIRE(advice.size() == 2);
  for (const std::string& series : advice)
    CHECK(mentions(series, "Another job fills") == mentions(series, R"(namespace="calm")"));
}

TEST_CASE("a restart of the agent tells no standing alarm again") {
  Analyzer analyzer;
  NoticePlanner notices("node", false);
  EventPlanner events(86400);
  size_t posted = 0;
  size_t sent = 0;
  for (int t = 0; t < 700; ++t) {
    if (posted > 0 && t % 50 == 0) {
      analyzer = after_restart(analyzer);
      events = EventPlanner(86400);
    }
    const NodeState state = analyzer.add(node_at({{"nlp", 0, 1}}, t));
    posted += notices.plan(state).size();
    sent += events.plan(state).size();
  }
  CHECK(posted == 1);
  CHECK(sent == 1);
}

TEST_CASE("a job that is killed again and again takes few notices, and only spare reports") {
  const Scratch scratch;
  const StateDir dir = must(StateDir::open(scratch.path));
  const std::vector<Tenant> tenants{{"", 7, 40, 1000, true}, {"nlp", 0, 4, 1000, true}};
  Analyzer analyzer;
  NoticePlanner planner("node", false);
  std::map<std::string, std::vector<std::string>> told;
  std::optional<StateKeeper> keeper(std::in_place, dir, 4, [](const ReportTexts&) {});
  std::string quiet_kill;
  for (int t = 0; t < 330; ++t) {
    if (t == 230) {
      keeper->finish(analyzer);
      keeper.emplace(dir, 4, [](const ReportTexts&) {});
      analyzer = after_restart(analyzer);
    }
    const NodeState state = analyzer.add(node_at(tenants, t));
    keeper->add(state, analyzer);
    if (t == 200) quiet_kill = state.new_reports.back().id;
    for (const Notice& notice : planner.plan(state)) {
      const auto facts = nlohmann::json::parse(notice.json);
      if (facts["kind"] == "kill" || facts["repeats"] > 1)
        told[notice.share.owner].push_back(facts["kind"].get<std::string>() +
                                           facts["repeats"].dump());
    }
  }
  keeper->finish(analyzer);
  CHECK(told["user 7"] == std::vector<std::string>{"kill0", "kill1", "kill9"});
  CHECK(told["namespace nlp"] == std::vector<std::string>{"kill0"});
  CHECK(dir.report_ids().size() == 4);
  CHECK(std::ranges::count(dir.report_ids(), quiet_kill) == 1);
}

TEST_CASE("under the series cap, each owner gets a turn, and an alarm comes before calm jobs") {
  Analyzer analyzer;
  NodeState state;
  std::vector<Tenant> tenants(7, {"", 7});
  tenants.push_back({"", 7, 10});
  tenants.push_back({"zoo"});
  for (int t = 0; t < 70; ++t) state = analyzer.add(node_at(tenants, t));
  const std::string metrics = metrics_text(state, {}, {.max_series = 70});
  CHECK(mentions(metrics, R"(workload_advice_info{workload="train.py",hpc_job="8")"));
  CHECK(mentions(metrics, R"(workload="train.py",hpc_job="8"} 1)"));
  CHECK(series_of(metrics, "domain_seconds_to_kill").size() == 1);
  CHECK(mentions(metrics, R"(workload_info{workload="train.py",namespace="zoo")"));
  CHECK_FALSE(mentions(metrics, "oomcast_series_dropped 0"));
}

}  // namespace
}  // namespace oomcast::test
