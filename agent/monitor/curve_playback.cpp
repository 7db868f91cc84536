#include "agent/monitor/curve_playback.h"

#include <cmath>
#include <span>

#include "agent/analysis/timeline/curve_summarizer.h"

namespace oomcast {
namespace {

// One snapshot for each distinct time, from the first point that has it.
class CurveSource : public SnapshotSource {
 public:
  explicit CurveSource(const LoggedCurve& curve) : curve_(curve), rest_(curve.points) {}

  bool wait() override {
    if (rest_.empty()) return false;
    size_t count = 1;
    while (count < rest_.size() && rest_[count].seconds == rest_.front().seconds) ++count;
    points_ = rest_.first(count);
    rest_ = rest_.subspan(count);
    return true;
  }

  Result<Snapshot> read() override {
    const CurvePoint& point = points_.front();
    const int64_t time_ns =
        std::llround((point.seconds - curve_.points.front().seconds) * 1e3) * 1'000'000;
    return Snapshot{.time_ns = time_ns,
                    .unix_ns = curve_.origin.began_unix_ns.value_or(0) + time_ns,
                    .domains = {{.kind = DomainKind::cgroup,
                                 .cgroup = "/",
                                 .limit = curve_.limit,
                                 .anon = std::llround(point.bytes)}}};
  }

  // The points at the time of the current snapshot.
  [[nodiscard]] std::span<const CurvePoint> points() const { return points_; }

 private:
  const LoggedCurve& curve_;
  std::span<const CurvePoint> points_;
  std::span<const CurvePoint> rest_;
};

}  // namespace

CurveSummary play_curve(const LoggedCurve& curve, const CurveSinks& sinks) {
  CurveSource source(curve);
  CurveSummarizer summarizer(curve.origin, curve.limit);
  Monitor monitor(source);
  if (sinks.state) monitor.add_sink(sinks.state);
  monitor.add_sink([&](const NodeState& state) {
    const Forecast& forecast = state.domains.front().forecast;
    for (const CurvePoint& point : source.points()) {
      summarizer.add(point, forecast);
      if (sinks.row) sinks.row(point, forecast);
    }
  });
  monitor.run();
  return summarizer.summary();
}

}  // namespace oomcast
