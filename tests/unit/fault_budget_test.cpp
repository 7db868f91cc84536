// The budget and the estimate together, against a simulated kernel.
#include <deque>
#include <random>

#include "agent/sources/ebpf/copy_estimates.h"
#include "bpf/shared.h"
#include "support.h"

namespace oomcast::test {
namespace {

constexpr double kRunSeconds = 0.15e-6;
constexpr int kTicksPerSecond = 200;

// Faults a second.
struct Load {
  double copies = 0;
  double churn = 0;  // in memory that is freed again, with one flush for each 500 faults
  double growth = 0;
};

struct Simulated {
  std::function<Load(double)> load;
  double copied = 0;
  double counted = 0;
  double faults = 0;
  double flushes = 0;
  double grown = 0;
  ProcessSample told;
};

// Each process is a watched fork on a CPU of its own.
struct Node {
  std::vector<Simulated> processes;
  size_t exact_rate = 0;
  bool counts_flushes = true;
  bool churns_by_munmap = false;  // else by madvise, which no probe counts
  double worst_loss = 0;          // of a process in any 10 s
  double attached_share = 0;
  bool reads_sharing = false;

  void read_table(CopyEstimates& copies, FaultBudget& budget, double now) {
    std::vector<int32_t> watched;
    std::vector<TaskReading> table;
    TaskReading parent{{.key = {1000, 1}}};
    copies.add_to(parent, budget.is_attached());
    for (Simulated& process : processes) {
      watched.push_back(static_cast<int32_t>(watched.size()) + 1);
      TaskReading task{{.key = {watched.back(), 1},
                        .parent = parent.sample.key,
                        .facts = {.forked = true},
                        .memory = {.anon = mib(100) + static_cast<int64_t>(process.grown) * 4096},
                        .minor_faults = static_cast<int64_t>(process.faults),
                        .cow_copied = static_cast<int64_t>(process.counted) * 4096,
                        .inherited = mib(100),
                        .counted_from_start = true}};
      if (churns_by_munmap) {
        const auto pages = static_cast<int64_t>(process.faults - process.copied - process.grown);
        task.sample.mappings = {.calls = {0, pages / 500}, .bytes = {0, pages * 4096}};
      }
      if (counts_flushes) task.tlb_flushes = static_cast<int64_t>(process.flushes);
      copies.add_to(task, budget.is_attached());
      table.push_back(task);
    }
    copies.correct(table, watched, now, [&](const ProcessSample& fork) -> std::optional<int64_t> {
      const double copied = processes.at(static_cast<size_t>(fork.key.pid) - 1).copied;
      if (!reads_sharing) return std::nullopt;
      return mib(100) - static_cast<int64_t>(copied) * 4096;
    });
    for (size_t i = 0; i < table.size(); ++i) processes[i].told = table[i].sample;
    budget.add(copies.end_table(watched), now);
  }

  // Returns the most runs on one CPU.
  double advance(double now, bool attached, std::span<oc_cpu_runs> cpus) {
    double most = 0;
    for (size_t i = 0; i < processes.size(); ++i) {
      Simulated& process = processes[i];
      const Load load = process.load(now);
      const double faults = (load.copies + load.churn + load.growth) / kTicksPerSecond;
      process.faults += faults;
      process.copied += load.copies / kTicksPerSecond;
      process.grown += load.growth / kTicksPerSecond;
      process.flushes += (load.copies + load.churn / 500) / kTicksPerSecond;
      if (!attached) continue;
      process.counted += load.copies / kTicksPerSecond;
      cpus[i].cow += static_cast<uint64_t>(2 * faults);
      most = std::max(most, 2 * faults);
    }
    return most;
  }

  void run(int seconds) {
    std::vector<oc_cpu_runs> cpus(processes.size());
    FaultBudget budget(cpus, kRunSeconds, exact_rate, 0);
    CopyEstimates copies(4096);
    std::deque<double> window;
    double in_window = 0;
    for (int tick = 0; tick <= seconds * kTicksPerSecond; ++tick) {
      const double now = static_cast<double>(tick) / kTicksPerSecond;
      in_window += window.emplace_back(tick > 0 ? advance(now, budget.is_attached(), cpus) : 0);
      if (window.size() > size_t{10} * kTicksPerSecond) {
        in_window -= window.front();
        window.pop_front();
      }
      worst_loss = std::max(worst_loss, in_window * kRunSeconds / 10);
      const bool samples = tick % kTicksPerSecond == 0;
      const bool woken = std::ranges::any_of(
          cpus, [](auto& cpu) { return cpu.wake_at != 0 && cpu.cow >= cpu.wake_at; });
      if ((samples || woken) && budget.is_spent(now)) {
        read_table(copies, budget, now);
        budget.set_attached(false, now);
      }
      if (!samples) continue;
      const bool attaches = budget.allows_attaching();
      read_table(copies, budget, now);
      if (attaches) budget.set_attached(true, now);
    }
    attached_share = budget.cost().cow_seconds / seconds;
  }
};

void check_copies(const Simulated& process, double tolerance) {
  const auto told = static_cast<double>(must(process.told.cow_copied));
  const double error = std::abs(told - process.copied * 4096);
  CHECK(error <= tolerance * process.copied * 4096 + kMiB);
  CHECK(error <= static_cast<double>(process.told.cow_error.value_or(mib(1))));
}

}  // namespace

TEST_CASE("property: no process loses 1% in any 10 s, and copies stay near the truth") {
  std::mt19937 random(15);
  const auto draw = [&](double most) { return std::uniform_real_distribution(0.0, most)(random); };
  for (int round = 0; round < 12; ++round) {
    const double flood = 20'000 + draw(300'000);
    const double onset = draw(20);
    const double copies = 500 + draw(3000);
    const double burst = 25 + draw(20);
    const auto in_burst = [&](double t) { return t > burst && t < burst + 0.3; };
    Node node{.counts_flushes = round % 2 == 0, .churns_by_munmap = round % 3 == 0};
    node.processes = {
        {[&](double t) { return Load{.copies = copies, .churn = t > onset ? flood : 0}; }},
        {[&](double t) { return Load{.copies = in_burst(t) ? 100'000.0 : 0, .growth = 200}; }}};
    // Where flushes are counted, a burst is seen in a process that churns, too.
    if (node.counts_flushes) {
      node.processes.push_back({[&](double t) {
        return in_burst(t) ? Load{.copies = 100'000} : Load{.copies = 100, .churn = flood};
      }});
    }
    node.run(60);
    CAPTURE(round);
    CHECK(node.worst_loss < 0.007);
    CHECK(node.processes[0].told.cow_estimated);
    check_copies(node.processes[0], 0.05);
    check_copies(node.processes[1], 0.02);
    check_copies(node.processes.back(), 0.05);
  }
}

TEST_CASE("without a count of flushes, what a fork still shares shows a burst among its churn") {
  const auto load = [](double t) {
    return Load{.copies = t > 20.3 && t < 20.5 ? 100'000.0 : 50, .churn = 200'000};
  };
  Node node{.processes = {{load}}, .counts_flushes = false};
  Node unread = node;
  unread.run(60);
  CHECK(static_cast<double>(must(unread.processes[0].told.cow_copied)) <
        unread.processes[0].copied * 4096 / 2);
  node.reads_sharing = true;
  node.run(60);
  check_copies(node.processes[0], 0.01);
}

TEST_CASE("a quiet node is counted exactly, and a flood that copies nothing gets no hooks") {
  Node quiet{{{[](double t) { return Load{.copies = t < 0.25 ? 200'000.0 : 3000}; }}}};
  quiet.run(60);
  CHECK(quiet.attached_share == 1);
  CHECK_FALSE(quiet.processes[0].told.cow_estimated);
  check_copies(quiet.processes[0], 0);

  Node growing{{{[](double) { return Load{.growth = 300'000}; }}}, 0, false};
  growing.run(60);
  CHECK(growing.attached_share < 0.01);
  CHECK(must(growing.processes[0].told.cow_copied) == 0);
}

TEST_CASE("--fault-budget keeps counts exact up to its rate, whatever they cost") {
  for (const double rate : {200'000, 2'000'000}) {
    Node node{{{[&](double t) { return Load{.copies = rate + (t <= 1 ? 400'000 : 0)}; }}}, 250'000};
    node.run(100);
    CHECK((rate > 250'000 ? node.attached_share < 0.1 : node.attached_share == 1));
    CHECK(node.processes[0].told.cow_estimated == (rate > 250'000));
    check_copies(node.processes[0], 0.001);
  }
}

}  // namespace oomcast::test
