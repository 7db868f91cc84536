#include <fmt/core.h>

#include "agent/analysis/track/placement.h"
#include "agent/model/advice_kinds.h"
#include "agent/sources/kubernetes/pods.h"
#include "exporters/events/pod_events.h"
#include "exporters/prometheus/metrics.h"
#include "exporters/text/messages.h"
#include "support.h"

namespace oomcast::test {
namespace {

const std::string kUid = "0a1b2c3d-1111-2222-3333-444455556666";
const std::string kSystemdUid = "0a1b2c3d_1111_2222_3333_444455556666";
const std::string kId(64, 'e');
const std::string kCgroup = "/kubepods/burstable/pod" + kUid + "/" + kId;

std::string pod_line(std::string_view type, std::string_view status, std::string_view more = "") {
  return fmt::format(
      R"({{"type":"{}","object":{{"metadata":{{"name":"bert-0","namespace":"nlp","uid":"{}"{}}},"status":{{{}}}}}}})",
      type, kUid, more, status);
}

Snapshot in_pod(Snapshot snapshot) {
  for (ProcessSample& process : snapshot.processes) process.cgroup = kCgroup;
  snapshot.domains.front().cgroup = kCgroup;
  snapshot.cgroup_ids = cgroup_ids_in(snapshot);
  return snapshot;
}

Workload placement(const ProcessSample& process) {
  return placement_of(process, {.cgroup_ids = cgroup_ids_in({.processes = {process}})});
}

std::vector<std::string> reasons(const Job& job, int seconds, double horizon = 86400) {
  Analyzer analyzer;
  EventPlanner events(horizon);
  std::vector<std::string> all;
  for (int t = 0; t < seconds; ++t) {
    for (const PodEvent& event : events.plan(analyzer.add(in_pod(job.at(t)))))
      all.push_back(event.reason);
  }
  return all;
}

}  // namespace

TEST_CASE("pods and containers are found under each runtime and cgroup driver") {
  const std::string slice =
      "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + kSystemdUid + ".slice/";
  const std::vector<std::string> paths{
      kCgroup,
      "/kubepods/pod" + kUid + "/crio-" + kId,
      slice + "cri-containerd-" + kId + ".scope",
      slice + "crio-" + kId + ".scope/container",
      slice + "docker-" + kId + ".scope",
      "/system.slice/containerd.service/kubepods-pod" + kSystemdUid +
          ".slice:cri-containerd:" + kId,
      "/docker/" + std::string(64, 'a') + "/kubelet/kubepods/besteffort/pod" + kUid + "/" + kId};
  for (const std::string& path : paths) {
    CAPTURE(path);
    CHECK(ids_in_cgroup(path).pod_uid == kUid);
    CHECK(ids_in_cgroup(path).container_id == kId);
  }
  CHECK(ids_in_cgroup(slice + "crio-conmon-" + kId + ".scope").container_id.empty());
  CHECK(ids_in_cgroup("/user.slice/pod" + kUid).pod_uid.empty());
  CHECK(placement({.cgroup = "/system.slice/docker-" + kId + ".scope"}).in.container ==
        kId.substr(0, 12));
  CHECK(placement({.cgroup = kCgroup}) == Workload{});
}

TEST_CASE("Slurm's cgroups outrank the environment, which fills in what they lack") {
  const auto place = [](const char* cgroup) {
    const Workload found =
        placement({.facts = {.hpc_job = "9", .hpc_step = "8"}, .cgroup = cgroup});
    return found.hpc_job + "." + found.hpc_step;
  };
  CHECK(place("/slurm/uid_1000/job_4711/step_0/task_3") == "4711.0");
  CHECK(place("/slurm_node7/uid_1000/job_4711/step_batch") == "4711.batch");
  CHECK(place("/system.slice/slurmstepd.scope/job_4711/step_2/user/task_0") == "4711.2");
  CHECK(place("/system.slice/node7_slurmstepd.scope/sEKNKTV3WPV500/step_2/user/task_0") == "9.2");
  CHECK(place("/user.slice/job_5/step_1") == "9.8");
}

TEST_CASE("pods are named from the watch stream, and forgotten a while after they go") {
  Pods pods;
  CHECK(!pods.find(ids_in_cgroup(kCgroup)));
  must(pods.apply(pod_line("ADDED", ""), 0));
  CHECK(must(pods.find(ids_in_cgroup(kCgroup))).names == Container{"nlp", "bert-0", ""});
  const std::string status =
      R"("initContainerStatuses":[{"name":"train","containerID":"cri-o://)" + kId + "\"}]";
  must(pods.apply(pod_line("DELETED", status), 10));
  CHECK(must(pods.find(ids_in_cgroup(kCgroup))).names.container == "train");
  CHECK(must(pods.find(ids_in_cgroup(kCgroup))).list == "initContainers");
  pods.mark_all_deleted(1000);
  CHECK(!pods.find(ids_in_cgroup(kCgroup)));

  const std::string hash(32, 'b');
  must(pods.apply(
      pod_line("ADDED", "", R"(,"annotations":{"kubernetes.io/config.mirror":")" + hash + "\"}"),
      0));
  CHECK(must(pods.find(ids_in_cgroup("/kubepods/pod" + hash))).uid == kUid);
  for (const char* bad : {"", "[]", "{}", R"({"type":"ADDED","object":{"metadata":7}})",
                          R"({"type":"ERROR","object":{}})"}) {
    CHECK(!pods.apply(bad, 0));
  }
}

TEST_CASE("names that come late reach every series, and stay when the server goes") {
  const Job job{[](double) { return Usage{}; }};
  Analyzer analyzer;
  analyzer.add(in_pod(job.at(0)));
  Snapshot named = in_pod(job.at(1));
  named.containers[kCgroup] = {"nlp", "bert-0", "train"};
  analyzer.add(named);
  const NodeState state = analyzer.add(in_pod(job.at(2)));
  const std::string labels =
      R"(workload="train.py",namespace="nlp",pod="bert-0",container="train")";
  const std::string all = metrics_text(state, {}, {});
  CHECK(mentions(all, "process_rss_bytes{" + labels + R"(,rank="0",role="worker",worker="3"})"));
  CHECK(mentions(all, "domain_limit_bytes{kind=\"cgroup\",cgroup=\"" + kCgroup + "\"," + labels));
  const std::string fewer = metrics_text(state, {}, {.processes = ProcessSeries::trainers});
  CHECK(!mentions(fewer, "worker=\""));
  CHECK(mentions(fewer, "process_rss_bytes{"));
}

TEST_CASE("a pod hears of a forecast a few times, and of its end once") {
  using Reasons = std::vector<std::string>;
  const Job leak{[](double t) { return Usage{.workers = t}; }};
  CHECK(reasons(leak, 790) == Reasons(3, "OOMKillPredicted"));
  CHECK(reasons(leak, 400, 60).empty());
  CHECK(reasons({[](double t) { return Usage{.workers = std::min(t, 560.0)}; }}, 1400) ==
        Reasons{"OOMKillPredicted", "OOMKillPredicted", "OOMKillAverted"});  // the deadline moves
  CHECK(reasons({[](double t) { return Usage{.workers = 4 * std::min(t, 10.0)}; }}, 200).empty());
}

TEST_CASE("a pod and a container with one limit are both forecast, and told of once") {
  const Job job{[](double t) { return Usage{.workers = 10 * t}; }};
  Analyzer analyzer;
  MessagePlanner messages;
  size_t lines = 0;
  for (int t = 0; t < 60; ++t) {
    Snapshot snapshot = in_pod(job.at(t));
    DomainSample pod = snapshot.domains.front();
    pod.cgroup.resize(pod.cgroup.rfind('/'));
    pod.anon += t % 2 == 0 ? 4096 : -4096;  // the two are not read at one instant
    snapshot.domains.push_back(pod);
    const NodeState state = analyzer.add(snapshot);
    lines += messages.plan(state).size();
    if (t > 10) CHECK((state.domains[0].forecast.kill && state.domains[1].forecast.kill));
  }
  CHECK(lines == 1);
}

TEST_CASE("a pod's Event names nothing of another pod") {
  const std::string other = "/kubepods/pod" + std::string(32, 'b');
  const ProcessState victim{.sample = {.key = {10}, .cgroup = kCgroup}};
  const ProcessState culprit{.sample = {.key = {20}, .cgroup = other}};
  const auto message_for = [&](const ProcessState& killed) {
    const DomainState host{
        .sample = {.kind = DomainKind::host},
        .diagnosis = {.cause = Cause::main_growth,
                      .evidence = {{Evidence::Kind::holder}},
                      .culprit = ref_of(culprit),
                      .holders = {{.process = ref_of(culprit), .objects = {.name = "patients"}}}}};
    const KillReport report{.victims = {killed}, .domain = host, .processes = {victim, culprit}};
    const auto ids = cgroup_ids_in({.processes = {victim.sample, culprit.sample}});
    return EventPlanner(86400).plan({.new_reports = {report}, .cgroup_ids = ids}).at(0).message;
  };
  CHECK(mentions(message_for(culprit), "patients"));
  CHECK_FALSE(mentions(message_for(victim), "patients"));
  CHECK(mentions(message_for(victim), "neighbour"));
}

TEST_CASE("a storm of kills is rate-limited, and a group kill is one Event") {
  EventPlanner events(86400);
  const ProcessState victim{.sample = {.cgroup = kCgroup}};
  const auto kill = [&](int second, const std::string& id, size_t victims) {
    return events
        .plan({.time_ns = ns(second),
               .new_reports = {{.id = id, .victims = std::vector(victims, victim)}},
               .cgroup_ids = cgroup_ids_in({.processes = {victim.sample}})})
        .size();
  };
  CHECK(kill(0, "group", 2) == 1);
  CHECK(kill(1, "group", 5) == 0);
  size_t sent = 0;
  for (int second = 2; second < 100; ++second) sent += kill(second, std::to_string(second), 1);
  CHECK(sent == 5);
  CHECK(events.suppressed() == 93);
  CHECK(kill(400, "later", 1) == 1);
}

}  // namespace oomcast::test
