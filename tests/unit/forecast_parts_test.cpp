// Each part of the forecaster on its own.
#include <cmath>
#include <random>

#include "agent/analysis/forecast/components.h"
#include "agent/analysis/forecast/peaks.h"
#include "agent/analysis/forecast/trend.h"
#include "support.h"

namespace oomcast::test {
namespace {

using doctest::Approx;
using Function = std::function<double(double)>;

constexpr double kMaterial = 10;

Curve sampled(const Function& value, int seconds = 200) {
  Curve curve;
  for (double t = 0; t < seconds; ++t) curve.push_back({t, value(t)});
  return curve;
}

TrendFit floor_of(const Function& value) {
  return fit_floor(sampled(value), kMaterial);
}

double regime_start(const Function& value) {
  return floor_of(value).since;
}

std::optional<Peaks> peaks_of(const Function& height) {
  std::vector<Residual> residuals;
  for (double t = 0; t < 200; ++t)
    residuals.push_back({t, height(t), height(t), t, false, height(t) - height(t + 1)});
  return find_peaks(residuals, kMaterial);
}

// `generation` gives the start of the oldest worker at each time.
std::vector<DomainPoint> with_workers(const Function& generation) {
  std::vector<DomainPoint> points;
  for (double t = 1; t <= 100; ++t) {
    const double copies = generation(t) > 0 ? t - generation(t) : 0;
    points.push_back({.t = t,
                      .parts = {.cow = copies},
                      .mean = {t, 500 + copies, copies, copies},
                      .generation = generation(t)});
  }
  return points;
}

}  // namespace

TEST_CASE("a regime begins where the rate changed") {
  CHECK(regime_start([](double t) { return 20 * std::min(t, 80.0) + t; }) ==
        Approx(90).epsilon(0.2));
  CHECK(regime_start([](double t) { return 5 * std::max(t - 170, 0.0); }) ==
        Approx(165).epsilon(0.04));
}

TEST_CASE("steps, a jump and a short pause begin no regime") {
  CHECK(regime_start([](double t) { return 100 * std::floor(t / 45); }) == 0);
  CHECK(regime_start([](double t) { return t + (t > 120 ? 150 : 0); }) == 0);
  CHECK(regime_start([](double t) { return 3 * std::min(t, 180.0); }) == 0);
}

TEST_CASE("growth is paused once it has stood still for longer than it used to") {
  CHECK(is_paused(sampled([](double t) { return std::min(t, 140.0); })));
  CHECK_FALSE(is_paused(sampled([](double t) { return (t > 20) + (t > 80) + (t > 140); })));
}

TEST_CASE("a jump or a drop that happened once is no part of the rate") {
  for (const double jump : {300, -300})
    CHECK(floor_of([&](double t) { return t + (t > 130 ? jump : 0); }).curve.rate ==
          Approx(1).epsilon(0.05));
  CHECK(floor_of([](double t) { return t > 130 ? 300 : 0; }).curve.rate == Approx(0));
  CHECK(floor_of([](double t) { return 30 * std::floor(t / 30); }).curve.rate ==
        Approx(1).epsilon(0.1));
}

TEST_CASE("growth that slows is carried on at a falling rate, without end") {
  const GrowthCurve curve = floor_of([](double t) { return 100 * std::sqrt(t); }).curve;
  CHECK(curve.growth_in(200) == Approx(100 * (std::sqrt(399) - std::sqrt(199))).epsilon(0.03));
  CHECK(std::isinf(curve.growth_in(INFINITY)));
}

TEST_CASE("random copies end at their pool, and copies in order at their bound") {
  const auto random_reads = [](double t) { return -900 * std::expm1(-t / 150); };
  CHECK(fit_copies(sampled(random_reads), kMaterial).curve.growth_in(INFINITY) ==
        Approx(900 - random_reads(199)).epsilon(0.1));
  GrowthCurve in_order = fit_copies(sampled([](double t) { return 2 * t; }), kMaterial).curve;
  in_order.bound = 50;
  CHECK(in_order.growth_in(10) == Approx(20));
  CHECK(in_order.growth_in(1000) == 50);
}

TEST_CASE("peaks count if they recur and are still going on") {
  const Peaks peaks = must(peaks_of([](double t) { return std::fmod(t, 40) > 36 ? 80 : 0; }));
  CHECK(peaks.height == 80);
  CHECK(peaks.gap == 40);
  CHECK((peaks.periodic && peaks.fall_back));
  CHECK_FALSE(peaks_of([](double t) { return t == 150 ? 80 : 0; }));
  CHECK_FALSE(peaks_of([](double t) { return t == 10 || t == 20 ? 80 : 0; }));
}

TEST_CASE("workers that are replaced are passing peaks, and workers that stay are fitted") {
  const auto replaced = with_workers([](double t) { return 30 * std::floor(t / 30) + 1e-3; });
  const Components epochs(replaced, kMaterial);
  CHECK(epochs.epoch == Approx(29).epsilon(0.01));
  CHECK(epochs.copies.empty());
  const auto staying = with_workers([](double t) { return t < 10 ? 0.5 : 10; });
  const Components persistent(staying, kMaterial);
  CHECK(persistent.epoch == 0);
  CHECK(persistent.copies.size() == 91);
}

TEST_CASE("the first workers end start-up, but a validation loader erases nothing") {
  const auto training = with_workers([](double t) { return t >= 60 ? 60 : 0; });
  CHECK(Components(training, kMaterial).points.front().t == 60);
  const auto validation = with_workers([](double t) { return t >= 60 && t < 65 ? 60 : 0; });
  CHECK(Components(validation, kMaterial).points.front().t == 1);
}

}  // namespace oomcast::test
