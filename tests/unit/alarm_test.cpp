// Outlooks and the alarm, on simulated jobs.
#include <cmath>
#include <random>

#include "exporters/text/advice.h"
#include "support.h"

namespace oomcast::test {
namespace {

using doctest::Approx;

// When the alarm began. It must then stand until the end.
double unbroken_alarm(const std::map<double, DomainState>& states) {
  const auto has_alarm = [](const auto& entry) { return entry.second.forecast.alarm; };
  const auto first = std::ranges::find_if(states, has_alarm);
  REQUIRE(first != states.end());
  CHECK(std::all_of(first, states.end(), has_alarm));
  return first->first;
}

// The trainer alone, with one buffer of `size` MiB that fills at 2 MiB a second.
DomainState filling(double size, int seconds) {
  const Job job{[=](double t) { return Usage{.main = std::min(2 * t, size)}; }};
  Analyzer analyzer;
  DomainState state;
  for (int t = 0; t < seconds; ++t) {
    Snapshot snapshot = job.at(t);
    snapshot.processes[0].buffers = Buffers{mib(size), mib(job.usage(t).main)};
    state = analyzer.add(snapshot).domains[0];
    REQUIRE((size > 800 || !state.forecast.alarm));
  }
  return state;
}

// A domain with no processes and a limit of 1000 MiB. `peak` gives what came and went between the
// last sample and this one, on top of `use`.
std::map<double, Forecast> judge_curve(const std::function<double(double)>& use,
                                       const std::function<double(double)>& peak, double until,
                                       double interval) {
  History<DomainPoint, 64> history;
  Projector projector;
  OutlookJudge judge;
  std::map<double, Forecast> said;
  for (int i = 0; i * interval < until; ++i) {
    const double t = i * interval;
    const double used = use(t) * kMiB;
    history.push({.t = t,
                  .used = used,
                  .low = used,
                  .high = used + peak(t) * kMiB,
                  .high_t = t,
                  .capacity = 1000 * kMiB,
                  .mean = {t, used}});
    said[t] =
        judge.judge(history.points(), projector.update(history.points(), {}), {DomainSample{}});
    history.back().forecast = said[t].kill;
  }
  return said;
}

bool is_all_clear(const std::pair<const double, DomainState>& entry) {
  return entry.second.forecast.outlook == Outlook::fits;
}

}  // namespace

TEST_CASE("the estimate shows early, and the alarm leaves a third of the job's life") {
  const auto states = Job{[](double t) { return Usage{.main = t}; }}.run(799);
  CHECK(states.at(40).forecast.outlook == Outlook::kill);
  CHECK(unbroken_alarm(states) == Approx(510).epsilon(0.04));
  CHECK(std::ranges::none_of(states,
                             [](auto& s) { return s.second.forecast.outlook == Outlook::fits; }));
}

TEST_CASE("a job that dies within a minute is warned") {
  for (const double life : {15, 30, 55})
    CHECK(unbroken_alarm(Job{[&](double t) { return Usage{.main = 800 * t / life}; }}.run(life)) <=
          life - 2);
}

TEST_CASE("property: one allocation that takes a second or two raises no alarm") {
  std::mt19937 random(13);
  const auto draw = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  for (int round = 0; round < 40; ++round) {
    const double warm = draw(2.5, 5), warm_rate = draw(10, 35), lasts = draw(0.6, 1.8);
    const Job job{[=](double t) {
      const double taken = (600 - warm * warm_rate) * std::clamp((t - warm) / lasts, 0.0, 1.0);
      return Usage{.main = warm_rate * std::min(t, warm) + taken +
                           17 * std::max(t - warm - lasts, 0.0)};
    }};
    CAPTURE(round);
    for (const auto& [t, state] : job.run(warm + lasts + 2, 0.1))
      REQUIRE_FALSE(state.forecast.alarm);
  }
}

TEST_CASE("not knowing is no all-clear") {
  const auto states = Job{[](double) { return Usage{}; }}.run(60);
  CHECK(states.at(10).forecast.outlook == Outlook::unknown);
  CHECK_FALSE(mentions(remedy_text(states.at(10).diagnosis), "None needed"));
  CHECK(states.at(59).forecast.outlook == Outlook::fits);
  CHECK(remedy_text(states.at(59).diagnosis) == "None needed.");
}

TEST_CASE("property: a spike, a dip or a stall neither ends an alarm nor moves the kill far") {
  std::mt19937 random(11);
  const auto draw = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  for (int round = 0; round < 12; ++round) {
    const double at = draw(60, 320);
    const double size = draw(40, 140);
    const double dip = round % 3 == 1 ? size : 0;
    const double stall = round % 3 == 2 ? size / 5 : 0;
    const Job job{[=](double t) {
      const double spike = round % 3 == 0 && t > at && t < at + 3 ? size : 0;
      return Usage{.main = 2 * (t - std::clamp(t - at, 0.0, stall)) + spike + (t < at ? dip : 0)};
    }};
    CAPTURE(round);
    const auto states = job.run(399 + stall);
    unbroken_alarm(states);
    const double later = std::ceil(at + stall + 30);
    CHECK(must(states.at(later).forecast.kill).seconds == Approx(400 + stall - later).epsilon(0.2));
  }
}

TEST_CASE("property: a curve sampled at 1 s and at 30 s gives much the same answer") {
  std::mt19937 random(12);
  const auto draw = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  for (int round = 0; round < 6; ++round) {
    const double power = round % 2 == 0 ? 1 : draw(0.5, 0.9);
    const double ripple = draw(0, 8);
    const Job job{[=](double t) {
      return Usage{.main = 800 * std::pow(t / 3000, power) + ripple * std::sin(t * t)};
    }};
    CAPTURE(round);
    const auto fine = job.run(2900);
    const auto rough = job.run(2900, 30);
    for (const double t : {1500, 2100})
      CHECK(must(rough.at(t).forecast.kill).seconds ==
            Approx(must(fine.at(t).forecast.kill).seconds).epsilon(0.15));
    CHECK(unbroken_alarm(rough) == Approx(unbroken_alarm(fine)).epsilon(0.1));
  }
}

TEST_CASE("a buffer ends at its size") {
  const DomainState fitting = filling(700, 340);
  CHECK(fitting.forecast.outlook == Outlook::fits);
  CHECK(must(fitting.forecast.plateau) == Approx(900 * kMiB).epsilon(0.01));
  const DomainState too_big = filling(1300, 340);
  CHECK(too_big.forecast.alarm);
  CHECK(too_big.diagnosis.cause == Cause::buffer_filling);
  CHECK(must(too_big.diagnosis.limit_needed) == Approx(1600 * kMiB).epsilon(0.05));
}

TEST_CASE("a buffer that leaves room for another gets no all-clear while it fills") {
  const Forecast forecast = filling(300, 140).forecast;
  CHECK(forecast.outlook == Outlook::unknown);
  CHECK(must(forecast.plateau) == Approx(500 * kMiB).epsilon(0.01));
}

TEST_CASE("property: an all-clear stands through noise, and ends with new growth") {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    std::mt19937_64 random(seed);
    std::vector<double> noise(600);
    for (double& value : noise) value = static_cast<double>(random() % 8);
    const auto states =
        Job{[&](double t) {
          return Usage{.main = noise.at(static_cast<size_t>(t)) + (t >= 500 ? 100 : 0)};
        }}.run(511);
    const auto fits = [](const auto& entry) {
      return entry.second.forecast.outlook == Outlook::fits;
    };
    CAPTURE(seed);
    const auto first = std::ranges::find_if(states, fits);
    REQUIRE((first != states.end() && first->first < 300));
    CHECK(std::all_of(first, states.find(500), fits));
    CHECK(states.at(510).forecast.outlook == Outlook::unknown);
  }
}

TEST_CASE("growth with no known end is safe for a time, and never fits") {
  const Job job{.usage = [](double t) { return Usage{.main = t / 100}; }, .limit = 20000};
  const auto states = job.run(3000, 10);
  CHECK(std::none_of(states.find(100), states.end(), is_all_clear));
  const Forecast& last = states.rbegin()->second.forecast;
  CHECK_FALSE(last.kill);
  CHECK(must(last.safe_seconds) > 10 * 3000);
  CHECK(must(last.safe_seconds) < 100 * 19000);
}

TEST_CASE("a pause near the limit is no all-clear, and ends no alarm") {
  const auto states =
      Job{[](double t) { return Usage{.main = std::min(7.5 * t, 750.0)}; }}.run(350);
  CHECK(unbroken_alarm(states) < 100);
  CHECK(std::ranges::none_of(states, is_all_clear));
  for (const auto& [t, state] : states) {
    if (state.forecast.kill) REQUIRE(state.forecast.kill->seconds >= 1);
  }
}

TEST_CASE("an alarm stands while a job near its limit reuses what a collection has freed") {
  const auto states = Job{[](double t) {
                        return Usage{.main = 13 * std::min(t, 50.0) + 13 * std::max(t - 110, 0.0)};
                      }}.run(121);
  CHECK(unbroken_alarm(states) < 50);
}

TEST_CASE("a job that paused, regrew and sits at its limit is alarmed, also after a restart") {
  const Job job{[](double t) {
    return Usage{.main = std::min(2 * t, 500.0) + std::clamp(70 * (t - 900), 0.0, 280.0)};
  }};
  Analyzer analyzer;
  for (int t = 0; t < 1200; ++t) {
    if (t == 1100) analyzer = after_restart(analyzer);
    const Forecast forecast = analyzer.add(job.at(t)).domains[0].forecast;
    CAPTURE(t);
    if (t == 899) REQUIRE_FALSE(forecast.alarm);
    if (t >= 910) REQUIRE((forecast.alarm && must(forecast.kill).seconds > 0));
  }
}

TEST_CASE("a job that steps up at each checkpoint does not fit between them") {
  const auto states =
      Job{[](double t) { return Usage{.main = 50 * std::floor(t / 100)}; }}.run(1500);
  CHECK(std::none_of(states.find(100), states.find(199), is_all_clear));
  CHECK(std::none_of(states.find(200), states.end(), is_all_clear));
}

TEST_CASE("an alarm ends when a bound that fits becomes known") {
  const Job job{[](double t) { return Usage{.main = 2 * t}; }};
  Analyzer analyzer;
  for (int t = 0; t < 345; ++t) {
    Snapshot snapshot = job.at(t);
    if (t >= 300) snapshot.processes[0].buffers = Buffers{mib(700), mib(2 * t)};
    const bool alarm = analyzer.add(snapshot).domains[0].forecast.alarm;
    CAPTURE(t);
    if (t == 299 || t > 301) REQUIRE(alarm == (t < 300));
  }
}

TEST_CASE("buffers that fit raise no alarm when one of them is full a moment before the other") {
  const Job job{[](double t) { return Usage{.main = std::min(4 * t, 700.0)}; }};
  for (const int moment : {1, 2, 5}) {
    Analyzer analyzer;
    for (int t = 0; t < 260; ++t) {
      Snapshot snapshot = job.at(t);
      const double full = t >= 175 - moment ? 150 : 0;
      if (t < 175)
        snapshot.processes[0].buffers = Buffers{mib(700 - full), mib(job.usage(t).main - full)};
      INFO("at ", t, " s, with ", moment, " s between the two");
      REQUIRE_FALSE(analyzer.add(snapshot).domains[0].forecast.alarm);
    }
  }
}

TEST_CASE("property: a buffer that fits raises no alarm, whatever its pace and however it ends") {
  constexpr double kSize = 700;
  std::mt19937 random(14);
  const auto draw = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  for (int round = 0; round < 60; ++round) {
    const double knee = draw(0.3, 0.95) * kSize / 5, later_rate = 5 * draw(0.7, 1.8);
    const auto filled = [=](double t) {
      return std::min(5 * std::min(t, knee) + later_rate * std::max(t - knee, 0.0), kSize);
    };
    const Job job{[=](double t) { return Usage{.main = filled(t)}; }};
    const double lag = std::floor(draw(0, 3));  // of the measurement, in samples
    const double padding = round % 3 == 0 ? 1 : 0;
    Analyzer analyzer;
    for (int t = 0; t < 220; ++t) {
      Snapshot snapshot = job.at(t);
      if (const double seen = filled(std::max(t - lag, 0.0)); seen < kSize + padding)
        snapshot.processes[0].buffers = Buffers{mib(kSize + padding), mib(seen)};
      INFO("round ", round, " at ", t, " s, with ", later_rate, " MiB/s from ", knee, " s");
      REQUIRE_FALSE(analyzer.add(snapshot).domains[0].forecast.alarm);
    }
  }
}

TEST_CASE("a leak beside a buffer is forecast by its own rate once the buffer is full") {
  const Job job{[](double t) { return Usage{.main = std::min(4 * t, 400.0) + 1.5 * t}; }};
  Analyzer analyzer;
  std::map<double, DomainState> states;
  for (int t = 0; t < 266; ++t) {
    Snapshot snapshot = job.at(t);
    if (t < 100) snapshot.processes[0].buffers = Buffers{mib(400), mib(4 * t)};
    states[t] = analyzer.add(snapshot).domains[0];
  }
  CHECK(must(states.at(95).forecast.kill).seconds == Approx(171).epsilon(0.1));
  CHECK(must(states.at(120).forecast.kill).seconds == Approx(146).epsilon(0.1));
  CHECK(unbroken_alarm(states) == Approx(200).epsilon(0.1));
}

TEST_CASE("an array that stays just short of full is no end to a leak that follows") {
  const auto loaded = [](double t) { return std::min(60 * t, 595.0); };
  const Job job{
      [=](double t) { return Usage{.main = loaded(t), .workers = 4 * std::max(t - 10, 0.0)}; }};
  Analyzer analyzer;
  DomainState state;
  for (int t = 0; t < 55; ++t) {
    Snapshot snapshot = job.at(t);
    snapshot.processes[0].buffers = Buffers{mib(600), mib(loaded(t))};
    state = analyzer.add(snapshot).domains[0];
    if (t > 15) REQUIRE(state.forecast.outlook != Outlook::fits);
  }
  CHECK(state.forecast.alarm);
  CHECK(state.diagnosis.cause == Cause::worker_growth);
}

TEST_CASE("a slow leak under peaks that fall between samples is alarmed several peaks ahead") {
  constexpr double kGap = 3.7;
  for (const double interval : {0.25, 1.0}) {
    const auto peak = [=](double t) {
      return t >= kGap && std::fmod(t, kGap) < interval ? 430.0 : 0;
    };
    // The peak at 37 s reaches the limit.
    const auto said = judge_curve([](double t) { return 60 + 14 * t; }, peak, 37, interval);
    CAPTURE(interval);
    for (const auto& [t, forecast] : said) {
      if (t >= 37 - 2.5 * kGap) REQUIRE(forecast.alarm);
    }
  }
}

TEST_CASE("peaks that grow between all samples set the time left") {
  const auto kept = [](double t) { return 2 * std::max(t - 100, 0.0); };
  const auto said = judge_curve([&](double t) { return 600 + kept(t); }, kept, 200, 1);
  for (const double t : {130, 150, 180})
    CHECK(must(said.at(t).kill).seconds == Approx(200 - t).epsilon(0.15));
}

TEST_CASE("teeth that set no new high raise no alarm, also without their processes") {
  const auto teeth = [](double t) { return 480 - 300 * std::expm1(-std::fmod(t, 350) / 200); };
  for (const auto& [t, forecast] : judge_curve(
           teeth, [](double) { return 0.0; }, 3500, 2))
    REQUIRE_FALSE(forecast.alarm);
}

TEST_CASE("imports are start-up, also for each run of a sweep") {
  Analyzer analyzer;
  for (int t = 0; t < 300; ++t) {
    const double age = t % 100;
    Snapshot snapshot = Job{[&](double) { return Usage{.main = 7 * std::min(age, 40.0)}; }}.at(t);
    snapshot.processes.resize(1);
    snapshot.processes[0].key = {100 + t / 100, ns(1000 + t - age)};
    snapshot.processes[0].memory.file = mib(3 * std::min(age, 40.0));
    const Forecast forecast = analyzer.add(snapshot).domains[0].forecast;
    REQUIRE_FALSE(forecast.kill);
    REQUIRE((age > 40 || age == 0 || forecast.shape == Shape::startup));
  }
}

}  // namespace oomcast::test
