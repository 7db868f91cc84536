// Follows a logged curve's forecasts row by row.
#pragma once

#include "agent/model/recording_summary.h"

namespace oomcast {

class CurveSummarizer {
 public:
  CurveSummarizer(CurveOrigin origin, int64_t limit)
      : summary_{.origin = std::move(origin), .limit = limit} {}

  // `forecast` is the one that stands after `point`.
  void add(const CurvePoint& point, const Forecast& forecast);

  [[nodiscard]] const CurveSummary& summary() const { return summary_; }

 private:
  CurveSummary summary_;
};

// Makes `all`, which was summarised from the curve's snapshots, conclude as `curve` does: from the
// last row, which `last` is, and without a diagnosis.
RecordingSummary with_curve(RecordingSummary all, CurveSummary curve, TimedDomain last);

}  // namespace oomcast
