// Simulated jobs: which cause and which remedy each gets.
#include <cmath>
#include <random>

#include "agent/analysis/judge/precedence.h"
#include "agent/analysis/track/duties.h"
#include "agent/model/advice_kinds.h"
#include "exporters/text/advice.h"
#include "support.h"

namespace oomcast::test {
namespace {

using Fix = Remedy::Kind;
using Script = std::function<Snapshot(double t)>;

constexpr double kRate = 5;  // MiB a second, which kills at 160 s

Snapshot job_with(Usage usage) {
  return Job{[=](double) { return usage; }}.at(0);
}

Snapshot without_workers(Snapshot snapshot) {
  snapshot.processes.resize(1);
  return snapshot;
}

// The first domain at each second.
std::vector<DomainState> states_of(const Script& script, int seconds = 130) {
  Analyzer analyzer;
  std::vector<DomainState> states;
  for (int t = 0; t < seconds; ++t) {
    Snapshot snapshot = script(t);
    snapshot.time_ns = ns(1000 + t);
    states.push_back(analyzer.add(snapshot).domains.front());
  }
  return states;
}

Diagnosis diagnosis_of(const Script& script) {
  return states_of(script).back().diagnosis;
}

bool advises(const Diagnosis& diagnosis, Fix fix) {
  return std::ranges::count(diagnosis.remedies, fix, &Remedy::kind) > 0;
}

void check_no_loader_advice(const Diagnosis& diagnosis) {
  const std::string remedy = remedy_text(diagnosis);
  CAPTURE(remedy);
  for (const char* word : {"DataLoader", "Dataset", "num_workers", "persistent_workers", "batch",
                           "prefetch_factor", "worker_init_fn", "pin_memory", "--match"})
    CHECK_FALSE(mentions(remedy, word));
}

// Adds a fork of the trainer that is no DataLoader worker, and has `own` MiB of its own.
void add_fork(Snapshot& snapshot, int32_t pid, double started, double own) {
  ProcessSample child = snapshot.processes.front();
  child.parent = std::exchange(child.key, {pid, ns(1000 + started)});
  child.facts.forked = child.counted_from_start = true;
  child.inherited = mib(200);
  child.cow_copied = 0;
  child.memory.anon = child.memory.max_rss = mib(200 + own);
  snapshot.processes.push_back(child);
  snapshot.domains.front().anon += mib(own);
}

Script growing_shmem(int64_t ShmemSurvey::*kind, bool workers, bool gpu = false) {
  return [=](double t) {
    Snapshot snapshot = job_with({.shmem = 50 + kRate * t});
    // The survey lags, and 50 MiB of batches are there all the time.
    const int64_t grown = mib(kRate * std::floor(t / 4) * 4);
    ShmemSurvey& survey = snapshot.domains.front().survey.emplace(ShmemSurvey{
        .total = mib(50) + grown, .tensors = mib(50), .folder = "/tmp/out\x1b", .gpu = gpu});
    if (kind != nullptr) survey.*kind += grown;
    if (kind == &ShmemSurvey::pinned)
      snapshot.processes.front().pinned = snapshot.processes.front().memory.shmem = grown;
    return workers ? snapshot : without_workers(snapshot);
  };
}

std::vector<Duty> duties_of(const std::vector<ProcessState>& processes) {
  std::vector<Member> members;
  members.reserve(processes.size());
  for (const ProcessState& process : processes) {
    const bool is_main = process.sample.parent.pid == 0 || process.identity.role == Role::trainer;
    members.push_back({.state = &process, .is_main = is_main});
  }
  assign_duties(members);
  std::vector<Duty> duties(members.size());
  std::ranges::transform(members, duties.begin(), &Member::duty);
  return duties;
}

ProcessState process(int32_t pid, int32_t parent, ProcessFacts facts, Role role = Role::other) {
  return {{.key = {pid}, .parent = {parent}, .facts = std::move(facts)}, {.role = role}};
}

}  // namespace

TEST_CASE("a helper that grows beside flat workers is the cause and the culprit") {
  const Diagnosis diagnosis = diagnosis_of([](double t) {
    Snapshot snapshot = job_with({});
    add_fork(snapshot, 200, -5, kRate * t);
    return snapshot;
  });
  CHECK(name_of(diagnosis.cause) == "helper_growth");
  CHECK(must(diagnosis.culprit).pid == 200);
  CHECK(mentions(evidence_text(diagnosis), "100% of all growth"));
  CHECK(mentions(remedy_text(diagnosis), "(pid 200) is fed faster than it works"));
  check_no_loader_advice(diagnosis);
}

TEST_CASE("duties in a job without PyTorch") {
  using enum Duty;
  const ProcessFacts shell{.comm = "bash"};
  const ProcessFacts python{.command = Command::python};
  const ProcessFacts fork{.command = Command::python, .forked = true};
  CHECK(duties_of({process(1, 0, shell), process(2, 1, python), process(3, 2, fork)}) ==
        std::vector{main, main, helper});
  CHECK(duties_of({process(1, 0, python), process(2, 1, fork), process(3, 1, fork),
                   process(4, 1, {.command = Command::spawned}), process(5, 1, {"ffmpeg"})}) ==
        std::vector{main, worker, worker, worker, helper});
  // A batch script starts a logger beside the trainer.
  CHECK(duties_of({process(1, 0, shell), process(2, 1, python),
                   process(3, 1, python, Role::trainer)}) == std::vector{main, helper, main});
}

TEST_CASE("threads are the cause only while they pile up") {
  const auto with_threads = [](const std::function<double(double)>& threads) {
    return diagnosis_of([=](double t) {
      Snapshot snapshot = job_with({.main = kRate * t});
      snapshot.processes.front().threads = static_cast<int32_t>(threads(t));
      return snapshot;
    });
  };
  const Diagnosis piled = with_threads([](double t) { return 3 + 4 * std::floor(t / 5); });
  CHECK(name_of(piled.cause) == "thread_count");
  CHECK(must(piled.culprit).pid == 100);
  CHECK(mentions(evidence_text(piled), " to 103."));
  CHECK(advises(piled, Fix::end_threads));
  // A pool that fills early, one that starts late, and threads that come and go.
  CHECK(with_threads([](double t) { return std::min(2 + t, 32.0); }).cause == Cause::main_growth);
  CHECK(with_threads([](double t) { return t > 110 ? 40 : 2; }).cause == Cause::main_growth);
  CHECK(with_threads([](double t) { return 2 + std::fmod(t, 10); }).cause == Cause::main_growth);
}

TEST_CASE("open files that pile up are evidence, and files that are closed again are not") {
  const auto with_files = [](const std::function<double(double)>& files) {
    return diagnosis_of([=](double t) {
      Snapshot snapshot = job_with({.workers = kRate * t});
      for (ProcessSample& each : snapshot.processes)
        each.open_files = static_cast<int32_t>(files(t));
      return snapshot;
    });
  };
  const Diagnosis piled = with_files([](double t) { return 10 + t; });
  CHECK(piled.cause == Cause::worker_growth);
  CHECK(mentions(evidence_text(piled), "open files went from"));
  CHECK(piled.remedies.front().kind == Fix::close_files);
  CHECK_FALSE(advises(with_files([](double t) { return 10 + std::fmod(t, 7); }), Fix::close_files));
}

TEST_CASE("shared memory is named after the kind that grows") {
  const Diagnosis files = diagnosis_of(growing_shmem(&ShmemSurvey::files, true));
  CHECK(name_of(files.cause) == "tmpfs_files");
  CHECK(mentions(evidence_text(files), "outlive the job"));
  CHECK(mentions(remedy_text(files), "to a disk in place of /tmp/out\\x1b,"));
  check_no_loader_advice(files);
  CHECK_FALSE(files.culprit);
  CHECK(must(diagnosis_of(growing_shmem(&ShmemSurvey::files, false)).culprit).pid == 100);

  const Diagnosis pinned = diagnosis_of(growing_shmem(&ShmemSurvey::pinned, true, true));
  CHECK(name_of(pinned.cause) == "pinned_memory");
  CHECK(must(pinned.culprit).pid == 100);
  CHECK(mentions(remedy_text(pinned), "pin_memory=False"));
  CHECK_FALSE(mentions(remedy_text(pinned), "clone"));
  check_no_loader_advice(diagnosis_of(growing_shmem(&ShmemSurvey::pinned, false, true)));
  HeapSeries outputs{{.name = "outputs", .type = "list", .own = true, .shared = true}};
  const Diagnosis kept = diagnosis_of([&](double t) {
    Snapshot snapshot = growing_shmem(&ShmemSurvey::pinned, true, true)(t);
    outputs.counts.push_back({ns(1000 + t), std::lround(t), mib(kRate * t), 0, mib(kRate * t)});
    snapshot.censuses = {{.pid = 100, .time_ns = ns(999 + t), .growing = {outputs}}};
    return snapshot;
  });
  CHECK((kept.cause == Cause::pinned_memory && remedy_text(kept).starts_with("Bound outputs")));
  CHECK(mentions(evidence_text(diagnosis_of(growing_shmem(&ShmemSurvey::pinned, true))),
                 "no GPU is seen"));

  CHECK(advises(diagnosis_of(growing_shmem(&ShmemSurvey::tensors, true)), Fix::release_batches));
  for (const Script& other :
       {growing_shmem(&ShmemSurvey::tensors, false), growing_shmem(nullptr, true)}) {
    const Diagnosis diagnosis = diagnosis_of(other);
    CHECK(diagnosis.cause == Cause::shared_memory);
    check_no_loader_advice(diagnosis);
  }
}

TEST_CASE("a /dev/shm that a tighter limit keeps from filling is never alarmed") {
  const Script files = growing_shmem(&ShmemSurvey::files, false);
  const auto alarms = [&](double size) {
    const auto states = states_of([&](double t) {
      Snapshot snapshot = files(t);
      snapshot.processes.front().shm_id = 7;
      const DomainSample& job = snapshot.domains.front();
      const DomainSample shm{.kind = DomainKind::shm,
                             .id = 7,
                             .limit = mib(size),
                             .shmem = job.shmem,
                             .survey = job.survey};
      snapshot.domains.insert(snapshot.domains.begin(), shm);
      return snapshot;
    });
    return std::ranges::count_if(states,
                                 [](auto& state) { return state.forecast.kill.has_value(); });
  };
  CHECK(alarms(850) == 0);
  CHECK(alarms(24 * 1024) == 0);
  CHECK(alarms(720) > 100);
}

TEST_CASE("a job's limit shields the host from it before either has a trend or a cause") {
  const auto shields = [](Parts growth) {
    const DomainSample host{.kind = DomainKind::host, .limit = mib(24'000), .anon = mib(2000)};
    const DomainSample job{.cgroup = "/job", .limit = mib(1400), .anon = mib(700)};
    const std::vector<Workload> workloads{{.name = "train.py"}};
    const Findings of_host{.growth = growth}, of_job;
    const std::vector<DomainGrowth> domains{{host, workloads, 160 * kMiB, of_host},
                                            {job, workloads, 0, of_job}};
    return is_shielded(domains[0], domains);
  };
  CHECK(shields({.main = 670 * kMiB, .kernel = -266 * kMiB, .other = 115 * kMiB}));
  CHECK(shields({.cow = 100 * kMiB, .workers = 100 * kMiB, .neighbours = 150 * kMiB}));
  CHECK_FALSE(shields({.main = 100 * kMiB, .neighbours = 500 * kMiB}));
  CHECK_FALSE(shields({}));
}

TEST_CASE("a job without a DataLoader gets no advice about one") {
  const auto plain = [](Usage usage) {
    Snapshot snapshot = job_with(usage);
    for (ProcessSample& each : snapshot.processes)
      each.facts.torch = each.facts.worker_handlers = false;
    return snapshot;
  };
  const std::vector<std::pair<Cause, Script>> jobs{
      {Cause::main_growth, [&](double t) { return plain({.main = kRate * t}); }},
      {Cause::worker_growth, [&](double t) { return plain({.workers = kRate * t}); }},
      {Cause::cow,
       [&](double t) { return plain({.main = 300, .cow = 800 * (1 - std::exp(-t / 200))}); }},
      {Cause::process_count, [](double t) {
         Snapshot snapshot = without_workers(job_with({}));
         for (int32_t i = 0; i * 4 < t; ++i) add_fork(snapshot, 200 + i, i * 4, 4 * kRate);
         return snapshot;
       }}};
  for (const auto& [cause, script] : jobs) {
    const Diagnosis diagnosis = diagnosis_of(script);
    CHECK(name_of(diagnosis.cause) == name_of(cause));
    check_no_loader_advice(diagnosis);
  }
  CHECK(mentions(remedy_text(diagnosis_of(jobs.front().second)), "No remedy is known"));
  const Script with_loader = [](double t) { return job_with({.workers = kRate * t}); };
  CHECK(mentions(remedy_text(diagnosis_of(with_loader)), "Dataset"));
}

TEST_CASE("a measured period goes into the advice") {
  const Diagnosis diagnosis =
      diagnosis_of([](double t) { return job_with({.main = 48 * std::floor(t / 11)}); });
  CHECK(mentions(remedy_text(diagnosis), "does every 11 s"));
  CHECK(mentions(remedy_text(diagnosis), "keeps 48 MiB each time"));
}

TEST_CASE("only a neighbour without a limit is told to get one") {
  const auto remedy_with = [](const std::optional<CgroupLimit>& limit) {
    return remedy_text(diagnosis_of([&](double t) {
      Snapshot snapshot = job_with({.neighbour = kRate * t});
      snapshot.domains.front().kind = DomainKind::host;
      snapshot.neighbours.front().limit = limit;
      return snapshot;
    }));
  };
  CHECK(mentions(remedy_with({}), "with a memory limit of its own"));
  CHECK(mentions(remedy_with({{"/other", mib(900)}}), "a lower memory limit than 900 MiB"));
  CHECK(mentions(remedy_with({{"/job", mib(2000)}}), "limit that it shares with the job"));
}

TEST_CASE("workers that give inherited pages back and then grow account for their growth") {
  const Diagnosis diagnosis = diagnosis_of([](double t) {
    // The trainer still has what the workers give back, so the cgroup gains nothing by that.
    Snapshot snapshot = job_with({.workers = kRate * t});
    for (ProcessSample& each : snapshot.processes)
      each.memory.anon -= each.facts.forked ? mib(std::min(40 * t, 160.0)) : 0;
    return snapshot;
  });
  CHECK(diagnosis.cause == Cause::worker_growth);
  CHECK(std::abs(diagnosis.growth.other) < 0.02 * diagnosis.growth.workers);
}

TEST_CASE("validation workers do not change how many workers fit, or the limit to ask for") {
  const auto states = states_of(
      [](double t) {
        Snapshot snapshot = job_with({.main = 300, .cow = 700 * (1 - std::exp(-t / 100))});
        const double age = std::fmod(t, 12);
        for (int32_t i = 0; i < 2 && t > 12 && age < 3; ++i) {
          add_fork(snapshot, 200 + static_cast<int32_t>(t - age) + i, t - age - 0.5, 10);
          snapshot.processes.back().facts.worker_handlers = true;
        }
        return snapshot;
      },
      110);
  for (size_t t = 70; t < states.size(); ++t) {
    CAPTURE(t);
    CHECK(states[t].diagnosis.workers_that_fit == 2);
    const double needed = must(states[t].diagnosis.limit_needed) / kMiB;
    CHECK((needed > 1220 && needed < 1450));
  }
}

TEST_CASE("of two causes that are nearly equal, one stays") {
  constexpr std::array kParts{&Usage::main, &Usage::workers, &Usage::cow, &Usage::shmem,
                              &Usage::neighbour};
  for (uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    const size_t first = random() % kParts.size();
    const size_t second = (first + 1 + random() % (kParts.size() - 1)) % kParts.size();
    const auto states = states_of([&](double t) {
      Usage usage;
      for (const auto part : {kParts.at(first), kParts.at(second)}) {
        const double noise = part == &Usage::cow ? 2 : 4;  // a count of copies never falls
        usage.*part = 2.5 * t + noise * static_cast<double>(random() % 1000) / 1000;
      }
      return job_with(usage);
    });
    int changes = 0;
    for (size_t t = 50; t < states.size(); ++t)
      changes += states[t].diagnosis.cause != states[t - 1].diagnosis.cause ? 1 : 0;
    CHECK(changes == 0);
    CHECK(states.back().diagnosis.cause != Cause::none);
  }
}

TEST_CASE("a cause that takes over is named within seconds") {
  const Job job{[](double t) { return Usage{.main = t, .shmem = 15 * std::max(t - 80, 0.0)}; }};
  const auto states = job.run(120);
  CHECK(states.at(79).diagnosis.cause == Cause::main_growth);
  CHECK(states.at(95).diagnosis.cause == Cause::shared_memory);
}

TEST_CASE("a cause that another has only just overtaken stays through a restart") {
  const Job job{[](double t) { return Usage{.main = 2 * t, .shmem = 1.8 * t + 0.002 * t * t}; }};
  Analyzer analyzer;
  for (int t = 0; t < 140; ++t) analyzer.add(job.at(t));
  const Diagnosis diagnosis = after_restart(analyzer).add(job.at(140)).domains.front().diagnosis;
  CHECK(diagnosis.growth.shmem > diagnosis.growth.main);
  CHECK(diagnosis.cause == Cause::main_growth);
}

TEST_CASE("a cause comes at once where a kill is foreseen") {
  for (const bool trouble : {false, true}) {
    CauseHold hold(Cause::main_growth);
    REQUIRE(hold.update(0, Cause::none, CauseStanding::gone, 0) == Cause::none);
    if (trouble) hold.expect_trouble();
    CHECK((hold.update(1, Cause::cow, CauseStanding::gone, 10) == Cause::cow) == trouble);
  }
}

TEST_CASE("whatever leads at each sample, a cause is given for three samples at least") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    CauseHold hold;
    int32_t run = CauseHold::kFewestSamples;
    for (int t = 0; t < 200; ++t) {
      const Cause before = hold.held();
      const auto leader = static_cast<Cause>(random() % 4);
      const Cause now = hold.update(t, leader, static_cast<CauseStanding>(random() % 3), 20);
      if (now != before) REQUIRE(run >= CauseHold::kFewestSamples);
      run = now == before ? run + 1 : 1;
    }
    for (int t = 200; t < 203; ++t) hold.update(t, Cause::neighbour, CauseStanding::behind, 20);
    CHECK(hold.held() == Cause::neighbour);
  }
}

}  // namespace oomcast::test
