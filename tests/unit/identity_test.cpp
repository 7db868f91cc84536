#include <random>
#include <set>

#include "agent/analysis/track/roles.h"
#include "support.h"

namespace oomcast::test {
namespace {

const ProcessFacts kTrainer{.program = "train.py", .command = Command::python, .torch = true};
const ProcessFacts kWorker{.torch = true, .forked = true, .worker_handlers = true};

// PIDs double as start times, in seconds.
ProcessSample sample_of(int32_t pid, int32_t parent, ProcessFacts facts,
                        std::optional<double> end = {}) {
  ProcessSample sample{
      .key = {pid, ns(pid)}, .parent = {parent, ns(parent)}, .facts = std::move(facts)};
  if (end) sample.end_ns = ns(*end);
  return sample;
}

std::vector<Identity> identify(IdentityTracker& tracker, std::vector<ProcessSample> processes) {
  return tracker.identify({.time_ns = ns(1e6), .processes = std::move(processes)});
}

}  // namespace

TEST_CASE("each epoch's workers take over the slots, even between two samples") {
  IdentityTracker tracker;
  const auto trainer = sample_of(1, 0, kTrainer);
  identify(tracker, {trainer, sample_of(2, 1, kWorker), sample_of(3, 1, kWorker)});
  const auto who =
      identify(tracker, {trainer, sample_of(2, 1, kWorker, 9), sample_of(3, 1, kWorker, 9),
                         sample_of(10, 1, kWorker, 19), sample_of(11, 1, kWorker, 19),
                         sample_of(20, 1, kWorker), sample_of(21, 1, kWorker)});
  for (size_t i = 1; i < who.size(); ++i) CHECK(who[i].slot == static_cast<int32_t>((i - 1) % 2));
}

TEST_CASE("a worker's child is a helper, though it inherits the name and handlers") {
  IdentityTracker tracker;
  const auto who = identify(
      tracker, {sample_of(1, 0, kTrainer), sample_of(2, 1, kWorker), sample_of(3, 2, kWorker)});
  CHECK(who[1].role == Role::worker);
  CHECK(who[2].role == Role::helper);
}

TEST_CASE("an orphaned worker keeps its identity") {
  IdentityTracker tracker;
  const auto before = identify(tracker, {sample_of(1, 0, kTrainer), sample_of(2, 1, kWorker)});
  CHECK(identify(tracker, {sample_of(2, 1, kWorker)})[0] == before[1]);
}

TEST_CASE("a worker that is an orphan when first seen belongs to the job of its program") {
  IdentityTracker tracker;
  ProcessFacts worker = kWorker;
  worker.program = kTrainer.program;
  identify(tracker, {sample_of(1, 0, kTrainer)});
  const auto who = identify(tracker, {sample_of(1, 0, kTrainer, 3), sample_of(2, 0, worker)});
  CHECK(who[1] == Identity{{"train.py"}, Role::worker, 0, 0});
}

TEST_CASE("a rank behind a shell wrapper belongs to its launcher") {
  IdentityTracker tracker;
  ProcessFacts rank = kTrainer;
  rank.rank = 3;
  const auto who =
      identify(tracker, {sample_of(1, 0, {.program = "fit.py", .command = Command::launcher}),
                         sample_of(2, 1, {.comm = "bash"}), sample_of(3, 2, rank),
                         sample_of(4, 3, kWorker)});
  CHECK(who[1].role == Role::helper);
  CHECK(who[3] == Identity{{"fit.py"}, Role::worker, 3, 0});
}

TEST_CASE("twin jobs differ, but the tasks of one Slurm job are one workload") {
  IdentityTracker tracker;
  ProcessFacts task = kTrainer;
  task.hpc_job = "7";
  task.rank = 0;
  const auto who = identify(tracker, {sample_of(1, 0, kTrainer), sample_of(2, 0, kTrainer),
                                      sample_of(3, 0, task), sample_of(4, 0, task)});
  CHECK(who[0].workload.name == "train.py");
  CHECK(who[1].workload.name == "train.py#2");
  CHECK(who[2].workload == Workload{"train.py", "7"});
  CHECK(who[3].workload == who[2].workload);
  CHECK(identify(tracker, {sample_of(2, 0, kTrainer)})[0].workload.name == "train.py#2");
}

TEST_CASE("a job started from a notebook is a workload of its own") {
  IdentityTracker tracker;
  ProcessFacts notebook = kTrainer;
  notebook.program = "ipykernel_launcher";
  CHECK(
      identify(tracker, {sample_of(1, 0, notebook), sample_of(2, 1, kTrainer)})[1].workload.name ==
      "train.py");
}

TEST_CASE("property: no two live processes ever share an identity") {
  std::mt19937 random(2);
  const auto chance = [&](unsigned in) { return random() % in == 0; };
  const auto any_facts = [&] {
    return ProcessFacts{.comm = chance(2) ? "a" : "a#2",
                        .command = static_cast<Command>(random() % 6),
                        .torch = chance(2),
                        .forked = chance(2),
                        .worker_handlers = chance(3),
                        .spawned_rank = chance(5),
                        .rank = chance(2) ? std::optional<int32_t>(random() % 2) : std::nullopt,
                        .hpc_job = chance(3) ? "7" : ""};
  };
  IdentityTracker tracker;
  std::vector<ProcessSample> live;
  for (int32_t pid = 1; pid < 3000; ++pid) {
    const int32_t parent = live.empty() || chance(6) ? 0 : live[random() % live.size()].key.pid;
    live.push_back(sample_of(pid, parent, any_facts()));
    live[random() % live.size()].facts = any_facts();
    if (live.size() > 25) live[random() % live.size()].end_ns = ns(pid + 0.5);
    const auto who = identify(tracker, live);
    std::set<Identity> seen;
    for (size_t i = 0; i < live.size(); ++i)
      REQUIRE((live[i].end_ns || seen.insert(who[i]).second));
    std::erase_if(live, [](const ProcessSample& sample) { return sample.end_ns; });
  }
}

}  // namespace oomcast::test
