#include <cmath>
#include <nlohmann/json.hpp>

#include "exporters/json/json.h"
#include "exporters/prometheus/metrics.h"
#include "exporters/text/advice.h"
#include "exporters/text/messages.h"
#include "support.h"

namespace oomcast::test {
namespace {

KillEvent kill_of(const Snapshot& snapshot, size_t process, bool group) {
  return {.time_ns = snapshot.time_ns,
          .victim = snapshot.processes.at(process),
          .domain = DomainKind::cgroup,
          .cgroup = "/job",
          .trigger_tid = 100,
          .group = group};
}

NodeState last_state(const std::function<Snapshot(double)>& at, int samples) {
  Analyzer analyzer;
  for (int t = 0; t + 1 < samples; ++t) analyzer.add(at(t));
  return analyzer.add(at(samples - 1));
}

}  // namespace

TEST_CASE("the victim is who will be largest, and need not be the culprit") {
  const Job job{[](double t) { return Usage{.main = 100, .workers = 8 * t}; }};
  const DomainState state = job.run(20).at(19);
  CHECK(must(state.forecast.victim).identity.role ==
        Role::worker);  // still smaller than the trainer

  const Job cow{[](double t) { return Usage{.main = 300, .cow = 10 * t}; }};
  const DomainState copied = cow.run(20).at(19);
  CHECK(must(copied.forecast.victim).identity.role == Role::trainer);
  CHECK(must(copied.diagnosis.culprit).identity.role == Role::worker);
}

TEST_CASE("advice on COW fits the true plateau without wasting much") {
  const Job job{[](double t) { return Usage{.main = 200, .cow = 720 * (1 - std::exp(-t / 20))}; }};
  const Diagnosis diagnosis = job.run(25).at(24).diagnosis;
  CHECK(diagnosis.workers_that_fit.value_or(0) >= 2);
  CHECK(400 + 180 * diagnosis.workers_that_fit.value_or(9) <= job.limit);
  CHECK(must(diagnosis.limit_needed) > 1120 * kMiB);
  CHECK(must(diagnosis.limit_needed) < 1.2 * 1120 * kMiB);
}

TEST_CASE("copies that the limit holds back are not taken to have ended") {
  const Job job{[](double t) {
    return Usage{.main = 200, .cow = std::min(900 * (1 - std::exp(-t / 20)), 595 + t / 40)};
  }};
  const DomainState stuck = job.run(100).at(99);
  REQUIRE(stuck.forecast.alarm);
  CHECK(must(stuck.diagnosis.limit_needed) > 1200 * kMiB);
  CHECK(must(stuck.diagnosis.workers_that_fit) <= 2);
}

TEST_CASE("of the domains that hold a job, the first to run out is named") {
  const NodeState state = last_state(
      [](double t) {
        Snapshot snapshot = Job{[](double x) { return Usage{.shmem = 10 * x}; }}.at(t);
        for (ProcessSample& process : snapshot.processes) process.shm_id = 9;
        DomainSample host = snapshot.domains[0];
        host.kind = DomainKind::host;
        host.limit = mib(2000);
        snapshot.domains.push_back(host);
        snapshot.domains.push_back(
            {.kind = DomainKind::shm, .id = 9, .limit = mib(400), .shmem = host.shmem});
        return snapshot;
      },
      20);
  CHECK((state.domains[0].forecast.kill && !state.domains[0].first));
  CHECK_FALSE(state.domains[1].forecast.kill);  // the cgroup stops the job long before
  CHECK(state.domains[2].first);
  CHECK(must(state.domains[2].forecast.kill).seconds == doctest::Approx(21).epsilon(0.01));
  CHECK_FALSE(state.domains[2].forecast.victim);
}

TEST_CASE("rereading pages is thrashing only when there is no room for them") {
  for (const double main : {795.0, 100.0}) {
    const NodeState state = last_state(
        [&](double t) {
          Snapshot snapshot = Job{[&](double) { return Usage{.main = main}; }}.at(t);
          snapshot.domains[0].page_cache = mib(800 - main);
          snapshot.domains[0].refaulted = mib(900 * t);
          return snapshot;
        },
        10);
    CHECK(state.domains[0].thrashing == (main > 700));
    CHECK(mentions(evidence_text(state.domains[0].diagnosis),
                   main > 700 ? "Thrashing" : "page cache"));
  }
}

TEST_CASE("a kill was forecast although the job hung at its limit first") {
  for (const double stops_at : {799.0, 600.0}) {
    const Job job{[&](double t) { return Usage{.main = std::min(10 * t, stops_at)}; }};
    Analyzer analyzer;
    for (int t = 0; t < 149; ++t) analyzer.add(job.at(t));
    REQUIRE(analyzer.add(job.at(149)).domains.at(0).forecast.alarm == (stops_at > 700));
    Snapshot last = job.at(150);
    last.kills = {kill_of(last, 0, false)};
    const auto warning = analyzer.add(last).new_reports.at(0).warning_seconds;
    CHECK((stops_at > 700 ? warning > 90 : !warning));
  }
}

TEST_CASE("a second kill, before the first victim has freed its memory, was forecast too") {
  Analyzer analyzer;
  for (int t = 0; t < 79; ++t) analyzer.add(kLeak.at(t));
  Snapshot last = kLeak.at(79);
  last.kills = {kill_of(last, 0, false), kill_of(last, 1, false)};
  const auto reports = analyzer.add(last).new_reports;
  CHECK(reports.at(0).warning_seconds > 20);
  CHECK(reports.at(1).warning_seconds > 20);
}

TEST_CASE("a kill ends the forecast of a pod and of its container alike") {
  const auto nested = [](double t) {
    Snapshot snapshot = kLeak.at(t);
    snapshot.domains.push_back(snapshot.domains[0]);
    snapshot.domains[1].cgroup = "/";
    if (t == 79) snapshot.kills = {kill_of(snapshot, 1, false)};
    return snapshot;
  };
  for (const DomainState& domain : last_state(nested, 79).domains) CHECK(domain.forecast.kill);
  for (const DomainState& domain : last_state(nested, 80).domains)
    CHECK_FALSE(domain.forecast.kill);
}

TEST_CASE("a group kill that straddles two samples is one report, each victim once") {
  Analyzer analyzer;
  MessagePlanner messages;
  for (int t = 0; t < 20; ++t) messages.plan(analyzer.add(kLeak.at(t)));
  Snapshot first = kLeak.at(20);
  first.kills = {kill_of(first, 0, true), kill_of(first, 0, true), kill_of(first, 1, true)};
  Snapshot second = kLeak.at(20.1);
  second.kills = {kill_of(second, 2, true)};
  const NodeState before = analyzer.add(first);
  const NodeState after = analyzer.add(second);
  REQUIRE(after.new_reports.size() == 1);
  CHECK(after.new_reports[0].id == before.new_reports.at(0).id);
  CHECK(after.new_reports[0].victims.size() == 3);
  CHECK(after.workloads.at({"train.py"}).oom_kills == 3);
  CHECK(messages.plan(before).size() == 2);
  CHECK(messages.plan(after).size() == 1);
}

TEST_CASE("the ids of kills within one millisecond sort in the order of the kills") {
  Analyzer analyzer;
  Snapshot snapshot = kLeak.at(0);
  snapshot.kills = {kill_of(snapshot, 2, false), kill_of(snapshot, 1, false),
                    kill_of(snapshot, 0, false)};
  const auto reports = analyzer.add(snapshot).new_reports;
  REQUIRE(reports.size() == 3);
  CHECK(std::ranges::is_sorted(reports, {}, &KillReport::id));
  CHECK(reports[2].unix_ns == reports[0].unix_ns);
}

TEST_CASE("a victim whose exit was read before its kill is still recognised") {
  Analyzer analyzer;
  Snapshot first = kLeak.at(0);
  first.processes.back().end_ns = first.time_ns;
  analyzer.add(first);
  Snapshot second = kLeak.at(1);
  second.kills = {kill_of(second, 4, false)};
  second.processes.pop_back();
  CHECK(analyzer.add(second).new_reports.at(0).victims.at(0).identity.role == Role::worker);
}

TEST_CASE("a kill counter outlives its job by an hour, and nothing else does") {
  Analyzer analyzer;
  Snapshot last = kLeak.at(0);
  last.kills = {kill_of(last, 0, false)};
  for (ProcessSample& process : last.processes) process.end_ns = last.time_ns;
  analyzer.add(last);
  const auto scrape = [&](double later) {
    return metrics_text(analyzer.add({.time_ns = last.time_ns + ns(later)}), {}, {1000});
  };
  CHECK(mentions(scrape(10), "oomcast_process_max_rss_bytes{"));
  const std::string later = scrape(3000);
  CHECK(mentions(later, "oomcast_oom_kills_total{workload=\"train.py\"} 1"));
  CHECK_FALSE(mentions(later, "oomcast_process_max_rss_bytes"));
  CHECK_FALSE(mentions(scrape(4000), "train.py"));
}

TEST_CASE("with nothing to foresee, forecast and diagnosis are still objects") {
  const NodeState state = last_state([](double t) { return kLeak.at(t); }, 1);
  const auto status = nlohmann::json::parse(status_json(state));
  CHECK(status.at("domains").at(0).at("forecast").at("seconds_to_kill").is_null());
  CHECK(status.at("domains").at(0).at("diagnosis").at("cause") == "none");
  CHECK(status.at("processes").at(0).at("cow_copied_bytes").is_null());
  CHECK_FALSE(mentions(metrics_text(state, {}, {1000}), "seconds_to_kill"));
}

TEST_CASE("a steady countdown is told a few times, not at every sample") {
  Analyzer analyzer;
  MessagePlanner messages;
  size_t lines = 0;
  for (int t = 0; t < 80; ++t) lines += messages.plan(analyzer.add(kLeak.at(t))).size();
  CHECK(lines >= 2);
  CHECK(lines <= 5);
}

}  // namespace oomcast::test
