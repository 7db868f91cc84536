// When people are told of an alarm, and in what words, on simulated jobs.
#include <random>

#include "agent/base/text.h"
#include "exporters/json/json.h"
#include "exporters/json/read.h"
#include "exporters/prometheus/metrics.h"
#include "exporters/terminal/tree.h"
#include "exporters/text/messages.h"
#include "support.h"

namespace oomcast::test {
namespace {

std::string log_of(const std::function<Snapshot(double)>& at, int seconds) {
  Analyzer analyzer;
  MessagePlanner planner(true);
  std::string log;
  for (int t = 0; t < seconds; ++t) {
    for (const Message& message : planner.plan(analyzer.add(at(t)))) log += message.text + "\n";
  }
  return log;
}

std::string log_of(const Job& job, int seconds) {
  return log_of([&](double t) { return job.at(t); }, seconds);
}

size_t count_in(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

}  // namespace

TEST_CASE("the all-clear comes once growth has stopped for long, and never for a job that ended") {
  const Job job{[](double t) { return Usage{.main = 7 * std::min(t, 100.0)}; }};
  CHECK_FALSE(mentions(log_of(job, 160), "no longer"));
  CHECK(count_in(log_of(job, 400), "no longer expected") == 1);
  const auto orphans = [&](double t) {
    Snapshot snapshot = job.at(t);
    if (t > 100) snapshot.processes.erase(snapshot.processes.begin());
    return snapshot;
  };
  const std::string log = log_of(orphans, 400);
  CHECK(mentions(log, "runs out in"));
  CHECK_FALSE((mentions(log, "no longer") || mentions(log, "None needed")));
}

TEST_CASE("a deadline that has moved much is corrected once") {
  Job job{[](double t) { return Usage{.main = 2 * t}; }};
  const auto log_with_new_limit = [&](double limit, int seconds) {
    const auto at = [&](double t) {
      job.limit = t < 280 ? 1000 : limit;
      return job.at(t);
    };
    return log_of(at, seconds);
  };
  CHECK(count_in(log_with_new_limit(820, 309), "has moved") == 1);
  CHECK(count_in(log_with_new_limit(1500, 300), "has ended. It still grows, and runs out in") == 1);
  job.limit = 1000;
  CHECK(count_in(log_of(job, 399), "has moved") == 0);
}

TEST_CASE("a kill that is overdue is not announced again and again") {
  const DomainState domain{.forecast = {.kill = Countdown{}, .alarm = true}};
  NewsJudge judge;
  int told = 0;
  for (int second = 0; second < 300; ++second)
    told += judge.judge(domain, second).news == News::none ? 0 : 1;
  CHECK(told == 1);
  CHECK(warning(domain, "it") == "it runs out in under a second.");
}

TEST_CASE("property: however an alarm wavers, it is news five times at most") {
  std::mt19937 random(20);
  for (int round = 0; round < 200; ++round) {
    NewsJudge judge;
    std::vector<News> told;
    for (int t = 0; t < 120; ++t) {
      const auto seconds = static_cast<double>(random() % 5000);
      DomainState domain{.diagnosis = {.cause = static_cast<Cause>(random() % 5),
                                       .remedies = {{}},
                                       .guessed = random() % 20 != 0},
                         .thrashing = t < 100 && random() % 60 == 0};
      if (random() % 40 == 0) domain.diagnosis.holders.emplace_back();
      if (t < 100) domain.forecast = {.kill = Countdown{seconds, seconds, seconds}, .alarm = true};
      if (t >= 110) domain.forecast.outlook = Outlook::fits;
      if (const News news = judge.judge(domain, t).news; news != News::none) told.push_back(news);
    }
    REQUIRE(told.size() >= 2);
    REQUIRE(told.size() <= 5);
  }
}

TEST_CASE("a neighbour's trouble goes to a job only if that is at risk") {
  for (const int32_t score_adj : {0, 1000}) {
    const Job job{[](double t) { return Usage{.neighbour = 300 + 10 * t}; }};
    const auto at = [&](double t) {
      Snapshot snapshot = job.at(t);
      snapshot.processes[0].oom_score_adj = score_adj;
      return snapshot;
    };
    const bool is_victim = score_adj > 0;
    CAPTURE(is_victim);
    Analyzer analyzer;
    MessagePlanner of_node;
    NodeState state;
    size_t logged = 0;
    for (int t = 0; t < 45; ++t) logged += of_node.plan(state = analyzer.add(at(t))).size();
    CHECK(logged > 0);
    CHECK(mentions(log_of(at, 45), "runs out in") == is_victim);
    const std::string metrics = metrics_text(state, {}, {});
    CHECK(mentions(metrics, "oomcast_domain_seconds_to_kill{"));
    CHECK(mentions(metrics, "oomcast_workload_seconds_to_kill{") == is_victim);
    CHECK(mentions(metrics, R"(oomcast_workload_alarm{workload="train.py"} 1)") == is_victim);
    const json::Status status = must(json::parse_status(status_json(state)));
    CHECK(terminal::trees_of(status, "").at(0).domains.empty() != is_victim);
  }
}

TEST_CASE("property: wrapped text keeps every word, within 100 columns") {
  std::mt19937 random(21);
  for (int round = 0; round < 100; ++round) {
    std::string text = "12 MiB";
    for (int word = 0; word < 80; ++word)
      text += random() % 4 == 0 ? " 3.5 GiB" : " " + std::string(1 + random() % 30, 'x');
    const std::string out = wrapped("  Remedy       ", text, 17);
    for (const std::string_view line : split(out, '\n')) {
      REQUIRE(line.size() <= 100);
      REQUIRE_FALSE(line.ends_with("3.5"));
    }
    REQUIRE(unwrapped(out) == "  Remedy       " + text + "\n");
  }
}

}  // namespace oomcast::test
