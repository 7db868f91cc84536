#include "agent/analysis/forecast/peaks.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/history.h"

namespace oomcast {
namespace {

constexpr size_t kRecentPeaks = 8;

struct Peak {
  size_t top = 0;    // an index
  double onset = 0;  // when it came near its top
  double fall = 0;
};

// Stretches that rise above `high`. Each lasts until the residual is back under `low`.
std::vector<Peak> stretches_above(std::span<const Residual> residuals, double high, double low) {
  std::vector<Peak> peaks;
  for (size_t first = 0, end = 0; first < residuals.size(); first = std::max(end, first + 1)) {
    if (residuals[first].high <= high) continue;
    Peak peak{first};
    for (end = first;
         end < residuals.size() && (residuals[end].high > high || residuals[end - 1].mean > low);
         ++end) {
      if (residuals[end].high > residuals[peak.top].high) peak.top = end;
      peak.fall = std::max(peak.fall, residuals[end].fall);
    }
    size_t near = first;
    while (residuals[near].high < (high + residuals[peak.top].high) / 2) ++near;
    const double before = residuals[near - std::min<size_t>(near, 1)].t;
    peak.onset = std::min(residuals[near].high_t, (before + residuals[near].t) / 2);
    // A tooth that is still rising has no top yet.
    const double top = residuals[peak.top].high;
    const bool unfinished =
        end == residuals.size() && !peaks.empty() && top < residuals[peaks.back().top].high &&
        peak.fall < kThresholds.peak_fall * peaks.back().fall && peaks.back().fall > high - low;
    if (!unfinished) peaks.push_back(peak);
  }
  return peaks;
}

// The tall peaks, where the second tallest says what is tall. Peaks that have stopped are passed
// over.
std::vector<Peak> tall_peaks(std::span<const Residual> residuals, double base, double share) {
  const double highest = std::ranges::max(residuals, {}, &Residual::high).high - base;
  for (double height = highest; height > highest / 64; height *= share) {
    const double bar = share * height;
    auto peaks = stretches_above(residuals, base + bar, base + bar / 3);
    if (peaks.size() < 2) continue;
    const double gap =
        (peaks.back().onset - peaks.front().onset) / static_cast<double>(peaks.size() - 1);
    if (residuals.back().t - peaks.back().onset < kThresholds.pauses * gap) return peaks;
  }
  return {};
}

std::optional<Peaks> peaks_of(std::span<const Residual> residuals, const TrendFit& trend,
                              double material, double share) {
  const double span = residuals.back().t - residuals.front().t;
  const std::vector<Peak> all = tall_peaks(residuals, usual_level(residuals, span), share);
  if (all.size() < 2) return std::nullopt;
  const auto recent = std::span(all).last(std::min(all.size(), kRecentPeaks));

  std::vector<double> gaps;
  for (size_t i = 1; i < recent.size(); ++i) gaps.push_back(recent[i].onset - recent[i - 1].onset);
  Peaks peaks{
      .gap = (recent.back().onset - recent.front().onset) / static_cast<double>(gaps.size()),
      .last_t = recent.back().onset};
  const double interval = residuals.back().t - residuals[residuals.size() - 2].t;
  const double jitter = std::max(kThresholds.period_jitter * peaks.gap, interval);
  peaks.periodic =
      peaks.gap > 2.5 * interval && residuals.back().t - peaks.last_t < peaks.gap + 2 * jitter &&
      std::ranges::all_of(gaps, [&](double gap) { return std::abs(gap - peaks.gap) < jitter; });

  std::vector<double> heights;
  std::vector<double> falls;
  std::vector<double> delays;
  Curve tops;
  for (const Peak& peak : recent) {
    const Residual& top = residuals[peak.top];
    const size_t later = since(residuals, top.t + peaks.gap / 2).size() - 1;
    heights.push_back(top.high - usual_level(residuals.first(residuals.size() - later), peaks.gap));
    falls.push_back(peak.fall);
    delays.push_back(top.high_t - peak.onset);
    if (top.t >= trend.holds_from) tops.push_back({top.high_t, top.high});
  }
  // A sample can miss a peak's top, so the taller ones count, but never the tallest alone.
  std::ranges::sort(heights);
  peaks.height = std::max(heights[(heights.size() - 1) * 3 / 4], 0.0);
  peaks.fall_back = peaks.height > 0 && median(falls) > kThresholds.peak_fall * peaks.height;
  // The level under an older tooth is known only coarsely, so the tops themselves bound the next.
  if (peaks.periodic && peaks.fall_back && tops.size() >= kThresholds.fewest_samples) {
    const double reached =
        std::ranges::max(tops, {}, &Dot::y).y - usual_level(residuals, peaks.gap);
    peaks.height = std::clamp(reached, (1 - kThresholds.least_error) * peaks.height, peaks.height);
  }
  peaks.top_delay = median(delays);
  const auto cycle = since(residuals, residuals.back().t - 1.2 * peaks.gap);
  peaks.swing = peaks.height + usual_level(residuals, peaks.gap) -
                std::ranges::min(cycle, {}, &Residual::mean).mean;
  peaks.brief = peaks.height > kThresholds.spike_height * peaks.swing;
  if (!peaks.fall_back &&
      (!peaks.periodic || peaks.height < kThresholds.step_edge * trend.curve.rate * peaks.gap))
    return std::nullopt;
  if (tops.size() < (peaks.fall_back ? 3U : 2U)) return peaks;
  const Line line = robust_line(tops);
  const double noise = kThresholds.rise_over_scatter * scatter(tops, line);
  const double rise = (trend.curve.rate + line.slope) * span_of(tops);
  // The crests of noise line up by chance, so they must rise by their whole swing.
  const bool cyclic = peaks.periodic && peaks.gap > kThresholds.fewest_samples * interval;
  const double least =
      std::max({kThresholds.rise_over_scatter * noise, material, cyclic ? 0 : peaks.swing});
  const bool rising = (!trend.rising || line.slope > kThresholds.dwarfed_by * trend.curve.rate) &&
                      tops.size() >= kThresholds.fewest_samples && rise > least;
  if (rising || (peaks.periodic && trend.rising && scatter(tops, line) < trend.scatter))
    peaks.slope = line.slope;
  return peaks;
}

}  // namespace

double usual_level(std::span<const Residual> residuals, double seconds) {
  const size_t count = std::max(since(residuals, residuals.back().t - seconds).size(), size_t{3});
  std::vector<double> means;
  for (const Residual& residual : residuals.last(std::min(count, residuals.size())))
    means.push_back(residual.mean);
  // The lower middle, since peaks can take up half of a short stretch.
  const auto middle = means.begin() + (std::ssize(means) - 1) / 2;
  std::ranges::nth_element(means, middle);
  return *middle;
}

std::optional<Peaks> find_peaks(std::span<const Residual> residuals, const TrendFit& trend,
                                double material) {
  const auto tall = peaks_of(residuals, trend, material, kThresholds.tall_peak);
  if (tall && ((trend.rising && trend.rise > material) || !tall->periodic)) return tall;
  // The tops of an even cycle differ in height as far as the trend is off.
  const auto all = peaks_of(residuals, trend, material, kThresholds.tall_peak / 2);
  return !tall || (all && all->slope != 0) ? all : tall;
}

}  // namespace oomcast
