// The rescues, on simulated jobs that do what they are asked to.
#include <random>

#include "agent/analysis/rescue/restart.h"
#include "agent/analysis/rescue/saves.h"
#include "agent/analysis/rescue/urgency.h"
#include "agent/analysis/rescue/workers.h"
#include "exporters/text/job_summary.h"
#include "exporters/text/messages.h"
#include "support.h"

namespace oomcast::test {
namespace {

using RescueKind = Rescue::Kind;
using RescueState = Rescue::State;

struct RescuedJob {
  std::function<Usage(double t, double age_of_workers)> usage;
  double save_seconds = 1;

  std::optional<double> killed_at;
  std::vector<double> replaced_at;
  std::vector<double> saved_at;
  std::vector<std::string> failures;
  std::map<double, Forecast> forecasts;
  int alarms_told = 0;
  JobSummary summary;

  RescuedJob run(int seconds) && {
    Analyzer analyzer;
    const CommandJob& command = analyzer.follow_command();
    MessagePlanner planner(true);
    for (int t = 0; t < seconds && !killed_at; ++t) {
      Snapshot snapshot = sample(t);
      if (snapshot.domains[0].headroom() == 0) killed_at = t;
      const NodeState state = analyzer.add(snapshot);
      forecasts[t] = state.domains[0].forecast;
      for (const Message& message : planner.plan(state))
        alarms_told += message.kind == Message::Kind::alarm ? 1 : 0;
      answer(t, state);
    }
    analyzer.add(sample(seconds));  // with the last reports
    summary = command.summary(Ending{});
    return std::move(*this);
  }

  Snapshot sample(double t) {
    if (saving_until && t >= *saving_until) {
      saved_at.push_back(t);
      report({RescueKind::save, RescueState::done, t});
      saving_until.reset();
    }
    const double born = replaced_at.empty() ? 0 : replaced_at.back();
    Usage now = usage(t, t - born);
    now.epoch = static_cast<int32_t>(replaced_at.size());
    now.epoch_seconds = born / std::max(now.epoch, 1);
    Snapshot snapshot = Job{[&](double) { return now; }}.at(t);
    snapshot.rescues = std::exchange(reports, {});
    return snapshot;
  }

  void answer(double t, const NodeState& state) {
    std::vector<const ProcessState*> workers;
    for (const ProcessState& process : state.processes) {
      if (process.identity.role == Role::worker) workers.push_back(&process);
    }
    const DomainState nearest = nearest_limit(state);
    const auto decision = worker_judge.judge(t, state, nearest, workers);
    if (!decision.failure.empty()) failures.push_back(decision.failure);
    if (decision.asks) {
      replaced_at.push_back(t + 0.2);
      for (const auto stage :
           {RescueState::unanswered, RescueState::told, RescueState::begun, RescueState::done})
        report({.kind = RescueKind::workers, .state = stage, .seconds = t + 0.2, .cost = 0.1});
    }
    const DomainState to_save_for = decision.prevents_kill ? DomainState() : nearest;
    if (save_judge.judge(t, to_save_for, !decision.failure.empty()) && !saving_until)
      saving_until = t + save_seconds;
  }

  void report(const Rescue& rescue) {
    worker_judge.note(rescue);
    save_judge.note(rescue);
    reports.push_back(rescue);
  }

  WorkerJudge worker_judge{1};
  SaveJudge save_judge{1, 300};
  std::vector<Rescue> reports;
  std::optional<double> saving_until;
};

TEST_CASE("workers that grow at any pace are replaced late, and as often as needed") {
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp,cert-msc32-c)
  for (int i = 0; i < 18; ++i) {
    const double life = 15 * std::pow(20, std::uniform_real_distribution<>()(random));
    const int shape = i % 3;
    CAPTURE(life);
    CAPTURE(shape);
    const auto usage = [=](double, double age) {
      if (shape == 0) return Usage{.workers = 800 * age / life};
      if (shape == 1) return Usage{.workers = 100 * std::floor(8 * age / life)};
      return Usage{.workers = 200 * age / life, .cow = 750 * (1 - std::pow(0.2, age / life))};
    };
    const RescuedJob job = RescuedJob{usage}.run(static_cast<int>(4.5 * life));
    CHECK_FALSE(job.killed_at);
    CHECK(job.replaced_at.size() >= 4);
    CHECK(job.replaced_at.size() <= 6);
    CHECK(job.saved_at.empty());
    CHECK(job.alarms_told <= 1);
    CHECK(job.summary.verdict == JobVerdict::growing);
    CHECK(job.summary.rescues.of(RescueKind::workers).count == std::ssize(job.replaced_at));
  }
}

TEST_CASE("workers whose growth ends a tenth short of the limit are never replaced") {
  for (const double seconds : {20.0, 100.0, 600.0}) {
    const auto usage = [=](double t, double) {
      return Usage{.workers = 700 * std::min(t / seconds, 1.0)};
    };
    CHECK(RescuedJob{usage}.run(static_cast<int>(3 * seconds)).replaced_at.empty());
  }
}

TEST_CASE("after a replacement the time left is known at once, and the leak is not hidden") {
  const RescuedJob job =
      RescuedJob{[](double, double age) { return Usage{.workers = 8 * age}; }}.run(100);
  const double next = std::ceil(job.replaced_at.at(0)) + 1;
  CHECK(must(job.forecasts.at(next).kill).seconds == doctest::Approx(98).epsilon(0.05));
  CHECK_FALSE(job.forecasts.at(next).alarm);
  const std::string text = unwrapped(summary_text(job.summary, "node7"));
  CHECK(mentions(text, "growing; the command exited with status 0"));
  CHECK(mentions(text, "workers were replaced once, which took 0.1 s"));
  CHECK(mentions(text, "worker_growth"));
  CHECK_FALSE(job.summary.ask_for);
}

TEST_CASE("a job that restarts for reasons of its own, far from its limit, was not rescued") {
  Analyzer analyzer;
  const CommandJob& command = analyzer.follow_command();
  for (int t = 0; t < 600; ++t) {
    Snapshot snapshot = Job{[](double at) { return Usage{.main = at / 10}; }}.at(t);
    if (t == 400) {
      snapshot.rescues = {{RescueKind::save, RescueState::done, 399, 7, "c"},
                          {RescueKind::restart, RescueState::told, 399.5},
                          {RescueKind::restart, RescueState::begun, 399.6}};
    }
    analyzer.add(snapshot);
  }
  const std::string text = unwrapped(summary_text(command.summary(Ending{}), "node7"));
  CHECK(mentions(text, "started again once"));
  CHECK(mentions(text, "if it had gone on"));
  CHECK_FALSE(mentions(text, "about to run out"));
}

TEST_CASE("the moments in which a job stops for a restart bring no warning and no other cause") {
  const Job job{[](double t) { return Usage{.main = t < 103 ? 7.9 * std::min(t, 100.0) : 0}; }};
  Analyzer analyzer;
  const CommandJob& command = analyzer.follow_command();
  MessagePlanner planner(true);
  for (int t = 0; t < 110; ++t) {
    Snapshot snapshot = job.at(t);
    if (t == 100) {
      snapshot.rescues = {{RescueKind::restart, RescueState::told, 99.5},
                          {RescueKind::restart, RescueState::begun, 99.6}};
    }
    if (t == 105) snapshot.rescues = {{RescueKind::restart, RescueState::done, 104}};
    const NodeState state = analyzer.add(snapshot);
    if (t == 102) REQUIRE(state.domains[0].forecast.alarm);
    for (const Message& message : planner.plan(state))
      CHECK((t < 100 || message.kind != Message::Kind::alarm));
  }
  CHECK(command.summary(Ending{}).cause == Cause::main_growth);
}

TEST_CASE("a holder that is found only after the last restart is in the summary") {
  Analyzer analyzer;
  const CommandJob& command = analyzer.follow_command();
  HeapSeries kept{{.name = "Model.kept", .type = "list", .own = true}};
  for (int t = 0; t < 190; ++t) {
    const int age = t % 100;
    Snapshot snapshot = Job{[&](double) { return Usage{.main = 7.5 * age}; }}.at(t);
    if (t == 100) {
      snapshot.rescues = {{RescueKind::restart, RescueState::told, 99.5},
                          {RescueKind::restart, RescueState::begun, 99.6}};
    }
    if (t > 100 && t % 10 == 0) {
      const auto bytes = static_cast<int64_t>(7.5 * age * kMiB);
      kept.counts.push_back({snapshot.time_ns, age, bytes, 0, bytes});
      snapshot.censuses = {
          {.pid = snapshot.processes[0].key.pid, .time_ns = snapshot.time_ns, .growing = {kept}}};
    }
    analyzer.add(snapshot);
  }
  const JobSummary summary = command.summary(Ending{});
  CHECK(summary.was_rescued);
  CHECK(summary.holder == "Model.kept");
}

TEST_CASE("when the trainer takes the room that new workers free, a save is asked for instead") {
  const auto usage = [](double t, double age) { return Usage{.main = t, .workers = 3 * age}; };
  const RescuedJob job = RescuedJob{usage}.run(1000);
  CHECK(job.replaced_at.size() >= 3);
  CHECK(job.failures.size() == 1);
  CHECK(job.saved_at.front() > job.replaced_at.back());
  CHECK(job.saved_at.back() > 0.97 * must(job.killed_at));
}

TEST_CASE("the last save ends in time and is fresh, however long a save takes") {
  for (const double takes : {1.0, 20.0, 60.0}) {
    CAPTURE(takes);
    const auto usage = [](double t, double) { return Usage{.main = t / 2}; };
    const RescuedJob job = RescuedJob{usage, takes}.run(2000);
    CHECK(job.replaced_at.empty());
    CHECK(job.saved_at.size() <= 4);
    CHECK_FALSE(job.saving_until);
    CHECK(job.saved_at.back() > 0.93 * must(job.killed_at) - 2 * takes);
  }
}

TEST_CASE("the reports of several ranks make one entry for each rescue") {
  RescueHistory history;
  std::vector<Rescue> reports{{RescueKind::save, RescueState::unanswered, 1}};
  for (const Rescue& report :
       std::vector<Rescue>{{RescueKind::save, RescueState::begun, 2, 7, "c"},
                           {RescueKind::save, RescueState::done, 5, 7, "c", "", 3},
                           {RescueKind::restart, RescueState::told, 6},
                           {RescueKind::restart, RescueState::begun, 8},
                           {RescueKind::restart, RescueState::done, 16, 0}})
    reports.insert(reports.end(), 2, report);
  CHECK(history.add(reports).size() == 2);
  const Rescues& rescues = history.rescues();
  CHECK(rescues.latest.size() == 2);
  CHECK(rescues.of(RescueKind::save).cost == 3);
  CHECK(rescues.of(RescueKind::restart).cost == 10);
  history.add({{RescueKind::save, RescueState::done, 30, 8, "c"}});
  CHECK(lack_of_progress(rescues) ==
        "it began at step 0 and not from c, which was saved at step 7");
}

}  // namespace
}  // namespace oomcast::test
