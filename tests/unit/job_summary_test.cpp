// The summary of `run` and the title of its report, on simulated jobs.
#include "exporters/text/job_summary.h"

#include <cmath>
#include <random>

#include "agent/analysis/timeline/recording_summarizer.h"
#include "agent/analysis/track/measure.h"
#include "exporters/html/page.h"
#include "exporters/html/verdict.h"
#include "exporters/json/json.h"
#include "exporters/text/advice.h"
#include "exporters/text/job_records.h"
#include "exporters/text/messages.h"
#include "support.h"

namespace oomcast::test {
namespace {

using doctest::Approx;
using Samples = std::function<Snapshot(double t)>;

struct Told {
  JobSummary job;
  JobRecord listed;  // by an agent that saw the same samples
  RecordingSummary recording;
  std::string text;
  std::string warnings;
  std::string headline;
  std::vector<std::string> notes;
};

Told watch(const Samples& at, int seconds, int status = 0, bool whole = true) {
  Analyzer analyzer;
  Analyzer agent;
  const CommandJob& command = analyzer.follow_command();
  const JobLedger& ledger = agent.follow_jobs({}, 10);
  RecordingSummarizer recording;
  MessagePlanner planner(true);
  Told told;
  for (int t = 0; t <= seconds; ++t) {
    const Snapshot snapshot = at(t);
    if (snapshot.time_ns == 0) continue;  // a gap
    const NodeState state = analyzer.add(snapshot);
    agent.add(snapshot);
    recording.add(state);
    for (const Message& message : planner.plan(state)) told.warnings += message.text + "\n";
  }
  told.job = command.summary(Ending{.status = status});
  told.listed = ledger.running().at(0);
  told.text = unwrapped(summary_text(told.job, "node7"));
  told.recording = std::move(recording).finish(whole, command.summary(std::nullopt));
  const report::Contents contents(told.recording);
  told.headline = report::verdict_on(contents).headline;
  told.notes = contents.notes;
  return told;
}

// A census of the trainer, which fills a list with an item of 1 MiB for each MiB that it grows.
Samples with_census(const Samples& at, int64_t capacity, bool native = false, int until = 1000000) {
  return [=](double t) {
    Snapshot snapshot = at(t);
    if (t < 6) return snapshot;
    HeapSeries series{{.name = "cache", .type = "deque", .own = true, .capacity = capacity}};
    for (const double then : {t / 2, 0.7 * t, 0.85 * t, t}) {
      const int64_t anon = at(then).processes[0].memory.anon;
      series.counts.push_back({ns(1000 + then), anon / mib(1) - 200, anon - mib(200), 0, anon});
    }
    Census& census =
        snapshot.censuses.emplace_back(Census{.pid = 100, .time_ns = snapshot.time_ns});
    if (!native) census.growing = {series};
    census.complete_since_ns = t < until ? 1 : 0;
    return snapshot;
  };
}

// Beside a host of `node` MiB, in a Slurm job that has `seconds` to run.
Samples in_slurm(const Samples& at, double seconds, double node) {
  return [=](double t) {
    Snapshot snapshot = at(t);
    for (ProcessSample& process : snapshot.processes) process.facts.hpc_job = "7";
    snapshot.slurm_jobs["7"] = {.end_unix = std::llround(1.7e9 + seconds)};
    snapshot.domains.push_back(
        {.kind = DomainKind::host, .limit = mib(node), .anon = snapshot.domains[0].anon});
    return snapshot;
  };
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

void check_agreement(const Told& told) {
  const JobSummary& job = told.job;
  CAPTURE(told.text);
  for (const JobRecord& other : {told.listed, must(told.recording.job)}) {
    CHECK(std::tie(other.verdict, other.cause, other.peak, other.ask_for, other.sizing) ==
          std::tie(job.verdict, job.cause, job.peak, job.ask_for, job.sizing));
  }
  const Outcome outcome = told.recording.domains.at(0).outcome;
  const bool healthy = job.verdict == JobVerdict::healthy;
  CHECK((outcome == Outcome::killed) == (job.verdict == JobVerdict::killed));
  CHECK((outcome >= Outcome::withdrawn) == healthy);
  std::set<std::string> sizes;
  const std::regex asked("ask for ([0-9.]+ .iB)");
  for (std::sregex_iterator it(told.text.begin(), told.text.end(), asked), end; it != end; ++it)
    sizes.insert((*it)[1]);
  CHECK(sizes == (job.ask_for ? std::set{format_bytes(*job.ask_for)} : std::set<std::string>()));
  CHECK(job.ask_for.value_or(INFINITY) > job.peak);
  for (const char* calm : {"None needed", "Nothing to change", "No sustained growth was seen"})
    CHECK((healthy || !mentions(told.text, calm)));
  for (const char* worry : {"this limit.", "Holder", "would have run out", "still growing"})
    CHECK((!healthy || !mentions(told.text, worry) ||
           mentions(told.text, "None needed at this limit.")));
  CHECK_FALSE((job.ask_for && mentions(told.text, "buys time")));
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

  CHECK(mentions(leak.text, "how much it needs is not known, but it is more than 1000 MiB"));
}

TEST_CASE("a holder of fixed capacity gets no alarm if it fits, and else the limit that holds it") {
  const Samples fills =
      under_limit([](double t) { return Usage{.main = std::min(10 * t, 700.0)}; });
  CHECK(mentions(watch(fills, 69).warnings, "runs out in"));
  const Told fitting = watch(with_census(fills, 700), 69);
  CHECK(fitting.warnings.empty());
  CHECK(fitting.job.verdict == JobVerdict::healthy);
  const Told short_run = watch(with_census(fills, 700), 40);
  CHECK(must(short_run.job.ask_for) / kMiB == Approx(950).epsilon(0.05));

  const Samples grows = under_limit([](double t) { return Usage{.main = 10 * t}; });
  const Told killed = killed_at(79, with_census(grows, 1800));
  CHECK(must(killed.job.ask_for) / kMiB == Approx(2150).epsilon(0.05));
  CHECK_FALSE(mentions(killed.text, "buys time"));
}

TEST_CASE("a healthy job names no holder") {
  const Told told = watch(
      with_census(under_limit([](double t) { return Usage{.main = std::min(10 * t, 300.0)}; }), 0),
      90);
  CHECK(told.job.verdict == JobVerdict::healthy);
  CHECK(must(told.job.main).diagnosis.cause == Cause::main_growth);
  CHECK_FALSE(mentions(summary_json(told.job) + told.text, "cache ("));
}

TEST_CASE("the summary knows what the alarm knew, though later censuses show less") {
  const Samples grows = under_limit([](double t) { return Usage{.main = 10 * t}; });
  const Told told = killed_at(79, with_census(grows, 0, true, 65));
  for (const std::string& text : {told.warnings, told.text}) {
    CHECK(mentions(text, "native memory"));
    CHECK_FALSE(mentions(text, "look for a list"));
  }
}

TEST_CASE("growth is not stretched far, nor beyond the node, and sizes are in the job's syntax") {
  const Samples grows = under_limit([](double t) { return Usage{.main = 10 * t}; });
  const Told soon = killed_at(79, in_slurm(grows, 300, 24000));
  CHECK(mentions(soon.text, "(--mem=3"));
  CHECK(soon.job.sizing == Sizing::time_limit);
  const Told days = killed_at(79, in_slurm(grows, 48 * 3600, 1e7));
  CHECK_FALSE(mentions(days.text + days.warnings, "ask for"));
  const Told small = killed_at(79, in_slurm(grows, 300, 3000));
  CHECK_FALSE(mentions(small.text + small.warnings, "ask for"));
  CHECK(mentions(small.text, "more memory than this node has"));

  const auto syntax = [](const Workload& job) {
    return next_time({.workload = job, .ask_for = 500 * kMiB});
  };
  CHECK(syntax({.hpc_job = "7"}) == "ask for 500 MiB (--mem=500M)");
  CHECK(syntax({.in = {"nlp", "bert-0"}}) == "ask for 500 MiB (memory: 500Mi)");
  CHECK(syntax({}) == "ask for 500 MiB (--memory-limit 500M)");
}

TEST_CASE("start-up is no growth, also before a gap in the samples") {
  const Samples level =
      on_host([](double t) { return Usage{.main = std::min(30 * t, 150.0)}; }, 64000);
  for (const int resumes : {60, 600, 3000}) {
    const auto with_gap = [&](double t) { return t > 7 && t < resumes ? Snapshot() : level(t); };
    for (const int more : {3, 10, 40})
      CHECK(watch(with_gap, resumes + more).job.verdict == JobVerdict::healthy);
  }
}

TEST_CASE("property: no two statements about one job contradict each other") {
  std::mt19937 random(2020);
  const auto draw = [&](double high) { return std::uniform_real_distribution(0.0, high)(random); };
  std::set<JobVerdict> verdicts;
  for (int round = 0; round < 60; ++round) {
    CAPTURE(round);
    const double leak = round % 3 == 0 ? 0 : draw(12), stop = 20 + draw(150);
    const double copies = round % 4 == 1 ? draw(800) : 0, spike = round % 5 == 2 ? draw(300) : 0;
    const auto usage = [=](double t) {
      return Usage{.main = leak * std::min(t, stop) + (std::fmod(t, 13) < 1 ? spike : 0),
                   .cow = copies * (1 - std::exp(-t / 30))};
    };
    int end = 10;
    for (const double life = 30 + draw(90); end < life && usage(end + 1).total() < 1000;) ++end;
    Samples at = under_limit(usage);
    if (round % 7 < 2) at = with_census(at, round % 7 * std::llround(leak * stop));
    if (round % 2 == 0) at = in_slurm(at, 150 + draw(2000), 4000);
    const Told told = usage(end + 1).total() >= 1000 ? killed_at(end, at) : watch(at, end);
    verdicts.insert(told.job.verdict);
    check_agreement(told);
  }
  CHECK(verdicts.size() == 3);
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
}

}  // namespace oomcast::test
