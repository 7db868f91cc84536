// Skipped samples, against an analysis that gets every sample of the same simulated job.
#include "agent/monitor/pacer.h"

#include <cmath>
#include <random>

#include "support.h"

namespace oomcast::test {
namespace {

struct PacedRun {
  std::optional<int> alarm;  // the second in which it was raised
  int samples = 0;
  Outlook outlook = Outlook::unknown;
};

// Until the alarm, the kill or `seconds`.
PacedRun run_paced(const Job& job, int seconds, bool skips) {
  Analyzer analyzer;
  Pacer pacer;
  PacedRun run;
  int64_t sampled = 0;
  for (int t = 0; t < seconds && !run.alarm && job.usage(t).total() < job.limit; ++t) {
    const int64_t used = mib(job.usage(t).total());
    if (skips && pacer.may_skip(ns(1000 + t)) &&
        pacer.skip(ns(1000 + t), {{.id = 1, .used = used - sampled}}))
      continue;
    sampled = used;
    const NodeState state = analyzer.add(job.at(t), pacer.take_skipped());
    pacer.note(state);
    ++run.samples;
    run.outlook = state.domains[0].forecast.outlook;
    if (state.domains[0].forecast.alarm) run.alarm = t;
  }
  return run;
}

// What a leak has added after `share` of the time in which it takes 800 MiB.
using Leak = std::function<Usage(double share)>;

// By how many seconds skipping delays the alarm at most, in jobs that are calm and then leak.
int longest_delay(const Leak& leak) {
  constexpr int kRounds = 16;
  std::mt19937 random(23);
  const auto draw = [&](double low, double high) {
    return low * std::pow(high / low, std::uniform_real_distribution(0.0, 1.0)(random));
  };
  std::vector<int> delays;
  for (int round = 0; round < kRounds; ++round) {
    const double calm = draw(40, 1000), life = draw(10, 2000), noise = draw(0.01, 4);
    std::vector<double> jitter(static_cast<size_t>(calm + life) + 2);
    for (double& size : jitter) size = std::uniform_real_distribution(0.0, noise)(random);
    const auto usage = [&](double t) {
      Usage now = leak(std::max(t - calm, 0.0) / life);
      now.main += jitter.at(static_cast<size_t>(t));
      return now;
    };
    const Job job{.usage = usage, .inherited = 250};
    const auto seconds = static_cast<int>(jitter.size());
    const PacedRun every = run_paced(job, seconds, false);
    const PacedRun paced = run_paced(job, seconds, true);
    INFO("calm for ", calm, " s, leaks for ", life, " s, noise ", noise);
    CHECK(paced.samples < every.samples - (calm - 20) / 2);
    CHECK(paced.alarm.value_or(seconds) >= calm);
    if (every.alarm) delays.push_back(paced.alarm.value_or(seconds) - *every.alarm);
  }
  REQUIRE(delays.size() > kRounds / 2);
  return std::ranges::max(delays);
}

}  // namespace

TEST_CASE("property: a leak in a calm job is warned of no later for the skipped samples") {
  CHECK(longest_delay([](double s) { return Usage{.main = 800 * s}; }) <= 0);
  CHECK(longest_delay([](double s) { return Usage{.workers = 800 * s}; }) <= 0);
  CHECK(longest_delay([](double s) { return Usage{.shmem = 800 * s * s}; }) <= 0);
  CHECK(longest_delay([](double s) { return Usage{.main = 800 * std::floor(s * 12) / 12}; }) <= 0);
  CHECK(longest_delay(
            [](double s) { return Usage{.main = 700 * s + 100 * std::fmod(s * 9, 1)}; }) <= 0);
}

// The copies of a skipped sample are interpolated, which moves a few alarms by a sample.
TEST_CASE("property: a leak by copy-on-write is warned of no later" * doctest::should_fail()) {
  CHECK(longest_delay([](double s) { return Usage{.cow = 800 * s}; }) <= 0);
}

TEST_CASE("property: a leak by copy-on-write is warned of a second later at most") {
  CHECK(longest_delay([](double s) { return Usage{.cow = 800 * s}; }) <= 1);
}

TEST_CASE("a calm job takes a twentieth of the samples, and still fits after a minute") {
  const Job calm{[](double t) { return Usage{.main = std::fmod(t, 2)}; }};
  CHECK(run_paced(calm, 60, true).outlook == Outlook::fits);
  CHECK(run_paced(calm, 1060, true).samples - run_paced(calm, 60, true).samples == 50);
}

TEST_CASE("no sample is skipped near the limit, or while a kill is forecast") {
  CHECK(run_paced({[](double) { return Usage{.main = 610}; }}, 100, true).samples == 100);
  const Job leak{[](double t) { return Usage{.main = t}; }};
  CHECK(run_paced(leak, 300, true).samples - run_paced(leak, 100, true).samples == 200);
}

TEST_CASE("a passing peak, or a domain that cannot be checked, brings on a sample") {
  Pacer pacer;
  pacer.note(Analyzer().add(kLeak.at(0)));
  CHECK(pacer.skip(ns(1001), {{.id = 1, .peak = mib(1)}}));
  CHECK_FALSE(pacer.skip(ns(1002), {{.id = 1, .peak = mib(20)}}));
  CHECK_FALSE(pacer.skip(ns(1002), {}));
  CHECK(pacer.take_skipped().size() == 1);
}

}  // namespace oomcast::test
