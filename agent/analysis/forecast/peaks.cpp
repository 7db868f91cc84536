#include "agent/analysis/forecast/peaks.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"
#include "agent/analysis/track/statistics.h"

namespace oomcast {
namespace {

constexpr std::ptrdiff_t kRecentPeaks = 8;

struct Peak {
  size_t top = 0;  // an index
  double onset = 0;
  double fall = 0;
  bool over = false;
};

// Stretches that rise above `high`. Each lasts until the residual is back under `low`.
std::vector<Peak> stretches_above(Residuals all, double high, double low) {
  std::vector<Peak> peaks;
  bool open = false;
  for (size_t i = 0; i < all.size(); ++i) {
    const Residual& at = all[i];
    const Residual& before = all[i - std::min<size_t>(i, 1)];
    // The mean of an old point can hide the first part of a peak that goes on in the next.
    open = open && (before.mean > low || (at.high > high && before.merged));
    if (!open && !peaks.empty()) peaks.back().over = true;
    if (!open && at.high <= high) continue;
    if (!std::exchange(open, true))
      peaks.push_back({i, std::min(at.high_t, (before.t + at.t) / 2)});
    Peak& peak = peaks.back();
    if (at.high > all[peak.top].high) peak.top = i;
    peak.fall = std::max(peak.fall, at.fall);
  }
  return peaks;
}

double mean_gap(std::span<const Peak> peaks) {
  return (peaks.back().onset - peaks.front().onset) / static_cast<double>(peaks.size() - 1);
}

// The latest peaks that reach `share` of the second tallest. Those that have stopped are passed
// over.
std::vector<Peak> tall_peaks(Residuals all, double share) {
  const double base = usual_level(all, all.back().t - all.front().t);
  const double highest = std::ranges::max(all, {}, &Residual::high).high - base;
  for (double bar = share * highest; bar > highest / 64; bar *= share) {
    const auto peaks = stretches_above(all, base + bar, base + bar / 3);
    if (peaks.size() >= 2 &&
        all.back().t - peaks.back().onset < kThresholds.patience * mean_gap(peaks))
      return {peaks.end() - std::min(std::ssize(peaks), kRecentPeaks), peaks.end()};
  }
  return {};
}

std::optional<Peaks> peaks_of(Residuals all, double share, double material) {
  const std::vector<Peak> recent = tall_peaks(all, share);
  if (recent.empty()) return std::nullopt;
  Peaks peaks{.count = recent.size(), .gap = mean_gap(recent), .last_t = recent.back().onset};
  const double now = all.back().t;
  const double interval = now - all[all.size() - 2].t;
  const double jitter = std::max((1 - kThresholds.alike) * peaks.gap, interval);
  const auto is_off = [&](const Peak& one, const Peak& next) {
    return std::abs(next.onset - one.onset - peaks.gap) >= jitter;
  };
  peaks.periodic = peaks.gap > 2.5 * interval && now - peaks.last_t < peaks.gap + 2 * jitter &&
                   std::ranges::adjacent_find(recent, is_off) == recent.end();

  std::vector<double> heights;
  std::vector<double> falls;
  std::vector<double> delays;
  Curve tops;
  for (const Peak& peak : recent) {
    const Residual& top = all[peak.top];
    const size_t later = since(all, top.t + peaks.gap / 2).size() - 1;
    heights.push_back(top.high - usual_level(all.first(all.size() - later), peaks.gap));
    falls.push_back(peak.fall);
    delays.push_back(top.high_t - peak.onset);
    if (peak.over) tops.push_back({top.high_t, top.high});
  }
  // A sample can miss a peak's top, so the taller ones count, but never the tallest alone.
  std::ranges::sort(heights);
  const double level = usual_level(all, peaks.gap);
  peaks.height = std::max(heights[(heights.size() - 1) * 3 / 4], 0.0);
  // The crests of noise line up by chance, so tops that grow must lie very near a line.
  const Line line = tops.size() + (peaks.periodic ? 1 : 0) >= kThresholds.fewest_samples
                        ? fitted_line(tops)
                        : Line{};
  if (line.slope > 0 && line.slope * span_of(tops) >
                            std::max(material / 2, std::pow(kThresholds.rise_over_scatter, 2) *
                                                       scatter(tops, line))) {
    peaks.growth = line.slope;
    peaks.height = std::max(line.at(now) - level, 0.0);
  }
  peaks.fall_back = peaks.height > 0 && median(falls) > peaks.height / 3;
  peaks.top_delay = median(delays);
  peaks.swing = peaks.height + level -
                std::ranges::min(since(all, now - peaks.gap - jitter), {}, &Residual::mean).mean;
  return peaks.fall_back || peaks.periodic ? std::optional(peaks) : std::nullopt;
}

}  // namespace

double usual_level(Residuals residuals, double seconds) {
  const size_t count = std::max(since(residuals, residuals.back().t - seconds).size(), size_t{3});
  std::vector<double> means;
  for (const Residual& residual : residuals.last(std::min(count, residuals.size())))
    means.push_back(residual.mean);
  // The lower middle, since peaks can take up half of a short stretch.
  const auto middle = means.begin() + (std::ssize(means) - 1) / 2;
  std::ranges::nth_element(means, middle);
  return *middle;
}

std::optional<Peaks> find_peaks(Residuals residuals, double material) {
  // The peaks of one cycle differ in height if they grow, or as samples happen to catch them.
  const auto cycle = peaks_of(residuals, kThresholds.alike / 2, material);
  if (cycle && (cycle->growth > 0 || (cycle->periodic && cycle->count > 2))) return cycle;
  return peaks_of(residuals, kThresholds.alike, material);
}

}  // namespace oomcast
