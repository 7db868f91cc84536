#include "agent/monitor/pacer.h"

#include <algorithm>
#include <cstdlib>

#include "agent/analysis/thresholds.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

// At an interval of 1 s, every twentieth sample is taken. A scrape takes one too, so with a scrape
// every 15 s there are no others.
constexpr int64_t kLongestSkipNs = 19'500'000'000;
constexpr int64_t kAlertNs = 10'000'000'000;

bool has_moved(int64_t bytes, int64_t headroom) {
  return static_cast<double>(std::abs(bytes)) >
         kThresholds.material * static_cast<double>(headroom);
}

bool is_calm(const DomainState& domain) {
  const DomainSample& sample = domain.sample;
  const Forecast& forecast = domain.forecast;
  const int64_t ceiling = std::min(sample.high > 0 ? sample.high : sample.limit, sample.capacity());
  return !forecast.kill && !forecast.alarm && forecast.shape != Shape::startup &&
         static_cast<double>(sample.used()) < kThresholds.near_share * static_cast<double>(ceiling);
}

}  // namespace

void Pacer::note(const NodeState& state) {
  sampled_ns_ = state.time_ns;
  const auto before = std::exchange(headroom_, {});
  for (const DomainState& domain : state.domains) {
    const std::pair key(domain.sample.kind, domain.sample.id);
    const int64_t headroom = headroom_[key] = domain.sample.headroom();
    const auto known = before.find(key);
    if (!is_calm(domain) || known == before.end() || has_moved(known->second - headroom, headroom))
      alert_until_ns_ = state.time_ns + kAlertNs;
  }
}

bool Pacer::may_skip(int64_t time_ns) const {
  return time_ns > alert_until_ns_ && time_ns - sampled_ns_ < kLongestSkipNs;
}

bool Pacer::skip(int64_t time_ns, const std::vector<UseChange>& changes) {
  SkippedSample skipped{to_seconds(time_ns)};
  for (const UseChange& change : changes) {
    const auto known = headroom_.find({change.kind, change.id});
    if (known == headroom_.end() || has_moved(change.used, known->second) ||
        has_moved(std::max<int64_t>(change.peak, 0), known->second))
      return false;
    skipped.growth[known->first] = change.used;
  }
  if (skipped.growth.size() != headroom_.size()) return false;
  skipped_.push_back(std::move(skipped));
  return true;
}

}  // namespace oomcast
