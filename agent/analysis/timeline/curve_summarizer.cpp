#include "agent/analysis/timeline/curve_summarizer.h"

namespace oomcast {

void CurveSummarizer::add(const CurvePoint& point, const Forecast& forecast) {
  if (summary_.rows++ == 0) summary_.first = summary_.peak = point;
  if (point.bytes > summary_.peak.bytes) summary_.peak = point;
  summary_.last = point;
  summary_.forecast = forecast;

  // The alarm that matters is the one before the limit is reached, so it is frozen there.
  std::optional<AlarmSpan>& alarm = summary_.alarm;
  if (summary_.reached_at) return;
  if (point.bytes >= static_cast<double>(summary_.limit)) {
    summary_.reached_at = point.seconds;
  } else if (forecast.alarm && (!alarm || alarm->until)) {
    alarm = {.from = point.seconds};
  } else if (!forecast.alarm && alarm && !alarm->until) {
    alarm->until = point.seconds;
  }
}

RecordingSummary with_curve(RecordingSummary all, CurveSummary curve, TimedDomain last) {
  DomainSummary& domain = all.domains.front();
  domain.outcome = curve.reached_at                          ? Outcome::full
                   : curve.forecast.outlook == Outlook::kill ? Outcome::running_out
                   : curve.forecast.outlook == Outlook::fits ? Outcome::healthy
                                                             : Outcome::withdrawn;
  last.domain.diagnosis = {};
  domain.basis = std::move(last);
  domain.peak = curve.peak.bytes;
  domain.fullest = curve.peak.bytes / static_cast<double>(curve.limit);
  all.curve = std::move(curve);
  return all;
}

}  // namespace oomcast
