// The summary of `run` and the title of its report, on simulated jobs.
#include "exporters/text/job_summary.h"

#include <cmath>

#include "agent/analysis/jobs/conclusions.h"
#include "agent/analysis/timeline/recording_summarizer.h"
#include "exporters/html/page.h"
#include "exporters/html/verdict.h"
#include "exporters/json/json.h"
#include "exporters/text/messages.h"
#include "support.h"

namespace oomcast::test {
namespace {

using doctest::Approx;
using Samples = std::function<Snapshot(double t)>;

struct Told {
  JobSummary job;
  std::string text;
  std::string warnings;
  std::string headline;
  std::vector<std::string> notes;
};

// `run` takes its first sample before the command starts, and marks all but its last as running.
Told watch(const Samples& at, int seconds, int status = 0, bool whole = true) {
  Analyzer analyzer;
  JobTracker tracker;
  RecordingSummarizer recording;
  MessagePlanner planner(true);
  Told told;
  for (int t = 0; t <= seconds; ++t) {
    Snapshot snapshot = at(t);
    if (t < seconds) snapshot.next_due_ns = snapshot.time_ns + ns(1);
    const NodeState state = analyzer.add(snapshot);
    tracker.add(snapshot, state);
    recording.add(snapshot, state);
    for (const Message& message : planner.plan(state)) told.warnings += message.text + "\n";
  }
  told.job = tracker.summary(Ending{.status = status});
  told.text = summary_text(told.job, "node7");
  const report::Contents contents(std::move(recording).finish(whole));
  told.headline = report::verdict_on(contents).headline;
  told.notes = contents.notes;
  return told;
}

Samples under_limit(const std::function<Usage(double)>& usage, double limit = 1000) {
  return [job = Job{usage, limit}](double t) { return job.at(t); };
}

Samples on_host(const std::function<Usage(double)>& usage, double size) {
  return [job = Job{usage, size}](double t) {
    Snapshot snapshot = job.at(t);
    snapshot.domains[0].kind = DomainKind::host;
    snapshot.domains[0].cgroup.clear();
    return snapshot;
  };
}

void add_kill(Snapshot& snapshot, const ProcessSample& victim) {
  snapshot.kills = {{.time_ns = snapshot.time_ns,
                     .victim = victim,
                     .domain = DomainKind::cgroup,
                     .cgroup = "/job",
                     .limit = snapshot.domains[0].limit}};
}

Told killed_at(int seconds, const Samples& at) {
  const auto with_kill = [&](double t) {
    Snapshot snapshot = at(t);
    if (t == seconds) add_kill(snapshot, snapshot.processes[0]);
    return snapshot;
  };
  return watch(with_kill, seconds, 137);
}

// A shell that runs three trainers of 40 s each. The second leaks.
Snapshot sweep_at(double t, bool torch) {
  Snapshot snapshot{.time_ns = ns(1000 + t), .unix_ns = ns(1.7e9 + t)};
  ProcessSample shell{.key = {10, ns(1000)}, .facts = {.comm = "sh"}, .cgroup = "/job"};
  shell.memory.anon = mib(1);
  const int run = static_cast<int>(t / 41);
  const double age = t - 41 * run;
  snapshot.processes = {shell};
  if (age > 0) {
    ProcessSample trainer{.key = {100 + run, ns(1000 + 41 * run)}, .parent = shell.key};
    trainer.cgroup = "/job";
    trainer.facts = {
        .comm = "python", .program = "train.py", .command = Command::python, .torch = torch};
    trainer.memory.anon = trainer.memory.max_rss = mib(300 + 100 * run + (run == 1 ? 5 * age : 0));
    snapshot.processes.push_back(trainer);
  }
  snapshot.domains = {use_of_tree(snapshot)};
  snapshot.domains[0].cgroup = "/job";
  snapshot.domains[0].limit = mib(64000);
  return snapshot;
}

}  // namespace

TEST_CASE("a steady leak is growing however far the limit is, and what levels off is healthy") {
  for (const double size : {4e3, 1e6}) {
    CAPTURE(size);
    const Told leak =
        watch(on_host([](double t) { return Usage{.main = 3 * t, .neighbour = 900}; }, size), 40);
    CHECK(leak.text.starts_with(
        "oomcast summary on node7: growing; the command exited with status 0"));
    CHECK(mentions(leak.text, "Cause        main_growth (growth in the main process). "));
    CHECK(mentions(leak.text, "still growing by 3.0 MiB/s"));
    CHECK_FALSE(mentions(leak.text, "None needed"));
    CHECK(leak.headline.ends_with(": growth in the main process"));

    const auto cache = [](double t) { return Usage{.main = std::min(10 * t, 200.0)}; };
    const auto warm_up = [](double t) { return Usage{.main = 300 * (1 - std::exp(-t / 4))}; };
    for (const Samples& at : {on_host(cache, size), on_host(warm_up, size)}) {
      const Told level = watch(at, 40);
      CHECK(level.text.starts_with("oomcast summary on node7: healthy; "));
      CHECK(level.headline == "train.py stayed within its memory");
    }
    CHECK(watch(on_host(cache, size), 4).job.verdict == JobVerdict::healthy);
  }
}

TEST_CASE("a neighbour that fills the node gets one line, and the job keeps its own account") {
  const auto flat = [](double t) { return Usage{.neighbour = 100 + 50 * t}; };
  const auto leaking = [](double t) { return Usage{.main = 3 * t, .neighbour = 100 + 50 * t}; };
  for (const bool host : {true, false}) {
    CAPTURE(host);
    const auto place = [&](const auto& usage) {
      return host ? on_host(usage, 4000) : under_limit(usage, 4000);
    };
    const Told healthy = watch(place(flat), 60);
    CHECK(healthy.job.verdict == JobVerdict::healthy);
    CHECK(mentions(healthy.text, "Cause        none."));
    CHECK(healthy.headline == "train.py stayed within its memory");

    const Told leak = watch(place(leaking), 60);
    CHECK(leak.job.verdict == JobVerdict::growing);
    CHECK(must(leak.job.main).diagnosis.cause == Cause::main_growth);
    CHECK(must(leak.job.main).forecast.bytes_per_second == Approx(3 * kMiB).epsilon(0.05));
    CHECK(leak.job.peak == Approx(380 * kMiB).epsilon(0.05));
    CHECK(leak.headline.starts_with("train.py "));
    CHECK(leak.headline.ends_with(": growth in the main process"));
    for (const Told* told : {&healthy, &leak}) {
      const std::string line = crowding_sentence(must(told->job.crowded));
      CHECK(mentions(
          line,
          "filling for another reason: growth outside the job, most of all in logger (pid 50)"));
      CHECK(mentions(told->text, "\n  Node         " + line + "\n"));
      CHECK(told->notes == std::vector{line});
    }
  }
}

TEST_CASE("a neighbour's kill is not the job's, and a kill by a neighbour asks for no more") {
  const Samples crowded = under_limit([](double t) { return Usage{.neighbour = 100 + 10 * t}; });
  const auto neighbour_dies = [&](double t) {
    Snapshot snapshot = crowded(t);
    if (t == 69) add_kill(snapshot, snapshot.neighbours[0]);
    return snapshot;
  };
  const Told spared = watch(neighbour_dies, 69);
  CHECK(spared.job.verdict == JobVerdict::healthy);
  CHECK(mentions(spared.text, "Outside the job, the kernel killed logger (pid 50)."));
  CHECK(mentions(summary_json(spared.job), R"("kills":[{)"));
  CHECK(spared.headline == "train.py stayed within its memory");

  const Told killed = killed_at(69, crowded);
  CHECK(killed.text.starts_with("oomcast summary on node7: killed; "));
  CHECK(mentions(killed.text, "neighbour (growth outside the job)"));
  CHECK(mentions(killed.text, "the job itself held about 200 MiB"));
  CHECK_FALSE(mentions(killed.text, "buys time"));
}

TEST_CASE("more memory only buys time where the growth has no end") {
  const Told leak = killed_at(79, under_limit([](double t) { return Usage{.main = 10 * t}; }));
  CHECK(mentions(leak.text, "more memory only buys time"));
  CHECK(mentions(leak.warnings, "Cause: main_growth (growth in the main process). "));
  const Told copies = killed_at(79, under_limit([](double t) { return Usage{.cow = 10 * t}; }));
  CHECK(must(copies.job.main).diagnosis.cause == Cause::cow);
  CHECK_FALSE(mentions(copies.text, "buys time"));

  const DomainState unbounded = must(leak.job.main);
  DomainState buffer = unbounded;
  buffer.diagnosis.cause = Cause::buffer_filling;
  DomainState plateau = unbounded;
  plateau.forecast.plateau = 2000 * kMiB;
  DomainState bounded = unbounded;
  bounded.diagnosis.holders = {{.objects = {.capacity = 1800}, .items = 800, .bytes = 800 * kMiB}};
  for (const DomainState& domain : {buffer, plateau, bounded})
    CHECK_FALSE(grows_without_bound(domain));
  const auto limit_for = [](const DomainState& domain) {
    JobSummary job{.peak = 1000 * kMiB, .main = domain, .verdict = JobVerdict::growing};
    settle_advice(job);
    return must(job.main).diagnosis.limit_needed;
  };
  CHECK_FALSE(limit_for(unbounded));
  for (const DomainState& domain : {plateau, bounded})
    CHECK(must(limit_for(domain)) == Approx(2300 * kMiB).epsilon(0.05));
}

TEST_CASE("a healthy job names no holder") {
  const auto at = under_limit([](double) { return Usage{}; });
  Analyzer analyzer;
  JobTracker tracker;
  for (int t = 0; t < 30; ++t) {
    Snapshot snapshot = at(t);
    if (t == 0) snapshot.domains[0].anon = 0;
    NodeState state = analyzer.add(snapshot);
    state.domains[0].diagnosis = {.cause = Cause::main_growth,
                                  .evidence = {{Evidence::Kind::holder}},
                                  .remedies = {{Remedy::Kind::release_holder}},
                                  .growth = {.main = 50 * kMiB},
                                  .holders = {{.objects = {.name = "Dataset.cache"}}}};
    tracker.add(snapshot, state);
  }
  const JobSummary job = tracker.summary(Ending{});
  CHECK(job.verdict == JobVerdict::healthy);
  CHECK(must(job.main).diagnosis.cause == Cause::main_growth);
  CHECK_FALSE(mentions(summary_json(job) + summary_text(job, ""), "Dataset.cache"));
}

TEST_CASE("a sweep gets a line for each run, and the verdict of the worst") {
  for (const bool torch : {true, false}) {
    CAPTURE(torch);
    const Told told = watch([&](double t) { return sweep_at(t, torch); }, 123);
    CHECK(told.job.verdict == JobVerdict::growing);
    CHECK(must(told.job.main).forecast.bytes_per_second == Approx(5 * kMiB).epsilon(0.05));
    CHECK(mentions(told.text, "Runs         1. train.py (pid 100): healthy, 40 s, peak 301 MiB\n"));
    CHECK(mentions(told.text, "2. train.py (pid 101): growing, 40 s, peak 601 MiB; growth in "));
    CHECK(mentions(told.text, "3. train.py (pid 102): healthy, 40 s, peak 501 MiB\n"));
    CHECK(watch([&](double t) { return sweep_at(t, torch); }, 41).job.runs.empty());
  }
}

TEST_CASE("a sweep's driver is no run, and a kill belongs to its victim's run") {
  const auto at = [](double t) {
    Snapshot snapshot = sweep_at(t, true);
    snapshot.processes[0].facts = {.comm = "python", .program = "sweep.py", .torch = true};
    snapshot.processes[0].memory.anon = mib(150);
    if (t == 43) add_kill(snapshot, sweep_at(40, true).processes[1]);
    if (t == 43) snapshot.kills[0].victim.key.pid = 0;
    return snapshot;
  };
  const Told told = watch(at, 123);
  REQUIRE(told.job.runs.size() == 3);
  CHECK(told.job.runs[0].verdict == JobVerdict::killed);
  CHECK(told.job.runs[2].verdict == JobVerdict::healthy);
}

TEST_CASE("MaxRSS includes helpers, and one above the limit is explained") {
  const auto with_helper = [](double max_rss) {
    const auto at = [&](double t) {
      Snapshot snapshot = Job{[](double) { return Usage{}; }}.at(t);
      ProcessSample helper{.key = {300, ns(999.5)}, .parent = snapshot.processes[0].key};
      helper.facts.comm = "wandb";
      helper.cgroup = "/job";
      helper.memory.max_rss = mib(max_rss);
      snapshot.processes.push_back(helper);
      return snapshot;
    };
    return watch(at, 5).text;
  };
  CHECK(mentions(with_helper(858), "rank 0 helper wandb 858 MiB\n"));
  CHECK_FALSE(mentions(with_helper(858), "RSS is above the limit"));
  CHECK(mentions(with_helper(1200), "RSS is above the limit because"));
}

TEST_CASE("an incomplete recording never says that the job had room") {
  const Samples at = under_limit([](double) { return Usage{}; });
  const std::string unknown = "The recording is incomplete: how train.py ended is unknown";
  CHECK(watch(at, 30).headline == "train.py stayed within its memory");
  CHECK(watch(at, 30, 0, false).headline == unknown);

  Analyzer analyzer;
  RecordingSummarizer recording;
  for (int t = 0; t < 30; ++t) {  // the last sample says that another is due
    Snapshot snapshot = at(t);
    snapshot.next_due_ns = snapshot.time_ns + ns(1);
    recording.add(snapshot, analyzer.add(snapshot));
  }
  CHECK(report::verdict_on(std::move(recording).finish()).headline == unknown);
}

}  // namespace oomcast::test
