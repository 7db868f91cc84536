// Simulated jobs: the shapes and time scales that real runs are too slow to cover.
#include <cmath>
#include <random>

#include "agent/analysis/track/statistics.h"
#include "exporters/json/json.h"
#include "support.h"

namespace oomcast::test {
namespace {

// Of a life from 0 to 1.
using Profile = std::function<Usage(double)>;

double tooth(double x, double count) {
  return std::fmod(x * count, 1.0);
}

// The same noise for the same time, up to `size` MiB.
double noise(double t, double size, uint64_t seed = 0) {
  std::mt19937_64 random(static_cast<uint64_t>(t * 1000) * 1000 + seed);
  return size * static_cast<double>(random() % 1000) / 1000;
}

Job scaled(const Profile& profile, double life, double noise_mib) {
  return {[=](double t) {
    Usage usage = profile(t / life);
    usage.shmem += noise(t, noise_mib);
    usage.epoch_seconds *= life;
    return usage;
  }};
}

double kill_time(const Job& job, double life) {
  for (int step = 0; step < 40000; ++step) {
    if (job.usage(step * life / 20000).total() >= job.limit) return step * life / 20000;
  }
  throw std::runtime_error("the job never dies");
}

struct Scale {
  double life;
  double interval;
  double noise;
};
constexpr std::array kScales{Scale{36, 1, 0.5}, Scale{3600, 5, 4}, Scale{3 * 86400, 120, 4}};

void check_kill(const Profile& profile, Shape shape, Cause cause) {
  for (Scale scale : kScales) {
    // With four samples a tooth its top is too vague to say which tooth kills; docs/forecast.md
    // says so.
    if (shape == Shape::sawtooth) scale.interval = std::min(scale.interval, scale.life / 144);
    CAPTURE(scale.life);
    const Job job = scaled(profile, scale.life, scale.noise);
    const double death = kill_time(job, scale.life);
    std::vector<double> errors;
    int right = 0;
    for (const auto& [t, state] : job.run(0.85 * death, scale.interval)) {
      if (t < 0.4 * death) continue;
      const auto& kill = state.forecast.kill;
      errors.push_back(kill ? std::abs(kill->seconds / (death - t) - 1) : 1);
      right += static_cast<int>(state.forecast.shape == shape && state.diagnosis.cause == cause);
      if (kill) REQUIRE((kill->earliest <= kill->seconds && kill->seconds <= kill->latest));
    }
    CHECK(median(errors) < 0.1);
    CHECK(std::ranges::count(errors, 1) <= static_cast<ptrdiff_t>(errors.size() / 50));
    CHECK(right > 0.7 * static_cast<double>(errors.size()));
  }
}

void check_survives(const Profile& profile, Cause cause, double calm_after = 0.25) {
  for (const Scale& scale : kScales) {
    CAPTURE(scale.life);
    const auto states = scaled(profile, scale.life, scale.noise).run(scale.life, scale.interval);
    const auto alarms = std::ranges::count_if(states, [&](const auto& entry) {
      return entry.first > calm_after * scale.life && entry.second.forecast.alarm;
    });
    CHECK(alarms <= static_cast<ptrdiff_t>(states.size() / 100));
    CHECK(name_of(states.rbegin()->second.diagnosis.cause) == name_of(cause));
  }
}

}  // namespace

TEST_CASE("a straight leak") {
  check_kill([](double x) { return Usage{.workers = 800 * x}; }, Shape::linear,
             Cause::worker_growth);
}

TEST_CASE("COW that saturates above the limit") {
  const Profile profile = [](double x) {
    return Usage{.main = 150, .cow = 780 * (1 - std::exp(-1.8 * x))};
  };
  check_kill(profile, Shape::saturating, Cause::cow);
}

TEST_CASE("COW and a leak add up") {
  const Profile profile = [](double x) {
    return Usage{.main = 250 * x, .cow = 600 * (1 - std::exp(-2.5 * x))};
  };
  check_kill(profile, Shape::saturating, Cause::cow);
}

TEST_CASE("a staircase") {
  const Profile profile = [](double x) { return Usage{.workers = 95 * std::floor(x * 8.6 + 0.3)}; };
  check_kill(profile, Shape::staircase, Cause::worker_growth);
}

TEST_CASE("spikes on a rising floor") {
  const Profile profile = [](double x) {
    return Usage{.main = 450 * x + (tooth(x, 7.3) > 0.75 ? 400 : 0)};
  };
  check_kill(profile, Shape::spikes, Cause::main_growth);
}

TEST_CASE("a history that begins in the middle of a spike") {
  const Job job{[](double t) { return Usage{.main = 13 * t + (std::fmod(t, 6) < 2 ? 380 : 0)}; }};
  const double death = kill_time(job, 40);
  for (const auto& [t, state] : job.run(0.85 * death)) {
    if (t >= 0.4 * death) CHECK(std::abs(must(state.forecast.kill).seconds - (death - t)) < 7);
  }
}

TEST_CASE("spikes of two sizes, out of step, on a rising floor") {
  const Job job{[](double t) {
    const double spike =
        std::max(tooth(t, 1.0 / 170) > 0.95 ? 400 : 0, tooth(t, 1.0 / 73) > 0.9 ? 250 : 0);
    return Usage{.main = 0.3 * t + spike, .shmem = noise(t, 3)};
  }};
  const double death = kill_time(job, 1400);
  for (const auto& [t, state] : job.run(0.85 * death)) {
    if (t < 0.4 * death) continue;
    const Countdown kill = must(state.forecast.kill);
    REQUIRE(std::abs(kill.seconds - (death - t)) < 170);
  }
}

TEST_CASE("a leak that pauses for validation again and again does not flap") {
  const Job job{[](double t) {
    return Usage{.workers = 0.9 * (50 * std::floor(t / 60) + std::min(std::fmod(t, 60.0), 50.0)),
                 .shmem = noise(t, 2)};
  }};
  const double death = kill_time(job, 1000);
  for (const auto& [t, state] : job.run(0.85 * death)) {
    if (t < 150) continue;
    REQUIRE(must(state.forecast.kill).seconds == doctest::Approx(death - t).epsilon(0.2));
  }
}

TEST_CASE("a sawtooth on a rising floor") {
  const Profile profile = [](double x) {
    return Usage{.main = 640 * x,
                 .cow = 230 * tooth(x, 8.4),
                 .epoch = static_cast<int32_t>(x * 8.4),
                 .epoch_seconds = 1 / 8.4};
  };
  check_kill(profile, Shape::sawtooth, Cause::main_growth);
}

TEST_CASE("a leak that starts late, and one that speeds up") {
  check_kill([](double x) { return Usage{.neighbour = 1100 * std::max(x - 0.25, 0.0)}; },
             Shape::linear, Cause::neighbour);
  check_kill([](double x) { return Usage{.shmem = 200 * x + 800 * std::max(x - 0.25, 0.0)}; },
             Shape::linear, Cause::shared_memory);
}

TEST_CASE("one large allocation does not disturb a leak's forecast") {
  check_kill([](double x) { return Usage{.main = 700 * x + (x > 0.3 ? 100 : 0)}; }, Shape::linear,
             Cause::main_growth);
}

TEST_CASE("jobs that survive") {
  check_survives([](double x) { return Usage{.cow = 700 * (1 - std::exp(-4 * x))}; }, Cause::cow);
  check_survives(
      [](double x) {
        return Usage{.cow = 700 * tooth(x, 7.2),
                     .epoch = static_cast<int32_t>(x * 7.2),
                     .epoch_seconds = 1 / 7.2};
      },
      Cause::cow);
  // This one is alarmed as it fills, and cleared once it has been level for as long.
  check_survives([](double x) { return Usage{.main = 3000 * std::min(x, 0.18)}; },
                 Cause::main_growth, 0.37);
  check_survives([](double x) { return Usage{.main = x > 0.5 ? 500.0 : 0}; }, Cause::none);
  check_survives([](double x) { return Usage{.main = tooth(x, 6.3) > 0.75 ? 700.0 : 0}; },
                 Cause::none);
}

TEST_CASE("a bounded cache that fills under heavy noise ends its forecast") {
  const Job job{[](double t) { return Usage{.workers = std::min(2 * t, 550.0) + noise(t, 50)}; }};
  const auto states = job.run(1200);
  // It is full at 275 s. The alarm stands until it has been level for most of its life.
  CHECK(
      std::none_of(states.find(700), states.end(), [](auto& s) { return s.second.forecast.kill; }));
  CHECK(states.at(1199).forecast.outlook == Outlook::fits);
}

TEST_CASE("a cache that fills ever more slowly is not taken for a line") {
  check_survives([](double x) { return Usage{.workers = 550 * (1 - std::exp(-7 * x))}; },
                 Cause::worker_growth);
}

TEST_CASE("dying at epoch 70, three days in") {
  constexpr double kEpoch = 3700;
  const Job job{[](double t) {
    return Usage{.workers = 8.6 * t / kEpoch,
                 .cow = 200 * tooth(t, 1 / kEpoch),
                 .shmem = noise(t, 6),
                 .epoch = static_cast<int32_t>(t * (1 / kEpoch)),
                 .epoch_seconds = kEpoch};
  }};
  const double death = kill_time(job, 70 * kEpoch);
  for (const auto& [t, state] : job.run(death - 2 * kEpoch, 60)) {
    if (t < 10 * kEpoch) continue;
    const double epoch = t / kEpoch;
    CAPTURE(epoch);
    const double seconds = must(state.forecast.kill).seconds;
    REQUIRE(std::abs(seconds - (death - t)) < 0.15 * (death - t) + 1.1 * kEpoch);
  }
}

TEST_CASE("a fast leak late in a long quiet run is caught within seconds") {
  const Job job{
      [](double t) { return Usage{.main = 5 * std::max(t - 5000, 0.0), .shmem = noise(t, 2)}; }};
  const auto states = job.run(5030);
  CHECK_FALSE(states.at(4999).forecast.kill);
  CHECK(must(states.at(5015).forecast.kill).seconds == doctest::Approx(145).epsilon(0.1));
}

TEST_CASE("a leak is caught within seconds after a long load and a level stretch") {
  const Job job{[](double t) {
    return Usage{.main = 4 * std::min(t, 100.0) + 4 * std::max(t - 300, 0.0), .shmem = noise(t, 2)};
  }};
  const auto states = job.run(381);
  for (const double t : {315, 335, 360, 380})
    CHECK(must(states.at(t).forecast.kill).seconds == doctest::Approx(400 - t).epsilon(0.15));
}

TEST_CASE("COW in order stops at what is still shared") {
  const Job job{.usage = [](double t) { return Usage{.cow = 10 * t}; }, .inherited = 150};
  for (const auto& entry : job.run(55)) CHECK_FALSE(entry.second.forecast.kill);
}

TEST_CASE("property: noise alone almost never gives a forecast") {
  int alarms = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const Job job{[=](double t) { return Usage{.main = 600, .workers = noise(t, 120, seed)}; }};
    for (const auto& entry : job.run(150)) alarms += entry.second.forecast.kill ? 1 : 0;
  }
  CHECK(alarms < 40 * 150 / 200);
}

TEST_CASE("the forecast survives a gap, a new limit, and being saved and restored") {
  Job job{[](double t) { return Usage{.main = 2 * t}; }};
  Analyzer analyzer;
  for (int t = 0; t < 60; ++t) analyzer.add(job.at(t));
  Analyzer restored = after_restart(analyzer);
  const NodeState after_gap = restored.add(job.at(200));
  CHECK(status_json(after_gap) == status_json(analyzer.add(job.at(200))));
  CHECK(must(after_gap.domains[0].forecast.kill).seconds == doctest::Approx(200).epsilon(0.01));
  job.limit = 700;
  CHECK(must(restored.add(job.at(201)).domains[0].forecast.kill).seconds ==
        doctest::Approx(49).epsilon(0.01));
}

TEST_CASE("a COW forecast carries on when the probes start counting afresh") {
  const Job job{[](double t) { return Usage{.main = 150, .cow = 780 * (1 - std::exp(-t / 100))}; }};
  Analyzer analyzer;
  for (int t = 0; t < 80; ++t) analyzer.add(job.at(t));
  for (int t = 82; t < 100; ++t) {
    Snapshot snapshot = job.at(t);
    for (ProcessSample& process : std::span(snapshot.processes).subspan(1)) {
      process.cow_copied = must(process.cow_copied) - mib(job.usage(82).cow / 4);
      process.inherited.reset();
    }
    const DomainState state = analyzer.add(snapshot).domains[0];
    CHECK(state.diagnosis.cause == Cause::cow);
    CHECK(must(state.forecast.kill).seconds == doctest::Approx(179 - t).epsilon(0.25));
  }
}

TEST_CASE("what grows, and how, is the same under any limit") {
  const auto last_of = [](const std::function<double(double)>& main, double seconds) {
    Job job{[&](double t) { return Usage{.main = main(t)}; }};
    const Forecast tight = job.run(seconds).rbegin()->second.forecast;
    job.limit = 1 << 20;
    const Forecast roomy = job.run(seconds).rbegin()->second.forecast;
    CHECK(tight.shape == roomy.shape);
    CHECK(tight.bytes_per_second == roomy.bytes_per_second);
    CHECK(tight.plateau == roomy.plateau);
    return roomy.bytes_per_second / kMiB;
  };
  CHECK(last_of([](double t) { return 3 * t; }, 6) == doctest::Approx(3));
  CHECK(last_of([](double t) { return std::min(5 * t, 300.0) + noise(t, 4); }, 150) == 0);
  CHECK(last_of([](double t) { return -100 * std::expm1(-t / 10) + noise(t, 1); }, 200) == 0);
  CHECK(last_of([](double t) { return noise(t, 30); }, 200) == 0);
}

TEST_CASE("copies that are measured only now and then give a steady estimate") {
  const auto copied = [](double t) { return -1000 * std::expm1(-t / 500); };
  const Job job{.usage = [&](double t) { return Usage{.main = 100, .cow = copied(t)}; },
                .inherited = 600};
  const double death = kill_time(job, 600);
  Analyzer analyzer;
  double deadline = 0;
  for (int t = 0; t < 0.85 * death; ++t) {
    Snapshot snapshot = job.at(t);
    for (ProcessSample& worker : std::span(snapshot.processes).subspan(1))
      worker.cow_copied = mib(copied(t - t % 60) / 4);
    const auto kill = analyzer.add(snapshot).domains[0].forecast.kill;
    const double last = std::exchange(deadline, kill ? t + kill->seconds : 0);
    if (t < 0.4 * death) continue;
    CAPTURE(t);
    REQUIRE(std::abs(deadline - death) < 0.25 * (death - t));
    REQUIRE(std::abs(deadline - last) < 0.05 * (death - t));
  }
}

TEST_CASE("the range widens when a deadline has passed") {
  const auto states =
      Job{[](double t) {
        return Usage{.main = 2 * std::min(t, 350.0) + 0.25 * std::max(t - 350, 0.0)};
      }}.run(600);
  const auto width_at = [&](double t) {
    const Countdown kill = must(states.at(t).forecast.kill);
    return kill.latest / kill.earliest;
  };
  CHECK(width_at(340) < 1.4);
  CHECK(width_at(500) > 4);
  CHECK(width_at(590) > 4);
}

TEST_CASE("where spikes grow, the earliest time allows for the next") {
  // A table doubles at 100, 200, 400 and 800 s, and holds both copies for a moment.
  const Job job{[](double t) {
    const double size = t < 100 ? 0 : 100 * std::exp2(std::floor(std::log2(t / 100)));
    return Usage{.main = 0.3 * t + 0.25 * size + (t - size < 2 ? 0.6 * size : 0)};
  }};
  REQUIRE(job.usage(799).total() < 0.6 * job.limit);
  REQUIRE(job.usage(800).total() > job.limit);
  const auto states = job.run(800);
  for (const double t : {450, 550, 650}) CHECK(must(states.at(t).forecast.kill).earliest < 800 - t);
  CHECK(states.at(700).forecast.alarm);
}

TEST_CASE("a period is named only once it has recurred") {
  const auto states =
      Job{[](double t) { return Usage{.main = tooth(t, 0.02) > 0.9 ? 300.0 : 0}; }}.run(260);
  CHECK(states.at(170).forecast.shape == Shape::spikes);
  CHECK_FALSE(states.at(170).forecast.period);
  CHECK(must(states.at(220).forecast.period) == doctest::Approx(50).epsilon(0.05));
}

TEST_CASE("history is bounded, ordered, and keeps its extremes") {
  History<DomainPoint, 8> history;
  for (int t = 0; t < 200000; ++t) {
    history.push(
        {.t = static_cast<double>(t), .low = t == 900 ? -7.0 : 0, .high = t == 77 ? 9.0 : 0});
  }
  const auto points = history.points();
  CHECK(points.size() <= 8 * 16);
  CHECK(std::ranges::is_sorted(points, {}, &DomainPoint::t));
  CHECK(std::ranges::max(points, {}, &DomainPoint::high).high == 9);
  CHECK(std::ranges::min(points, {}, &DomainPoint::low).low == -7);
}

}  // namespace oomcast::test
