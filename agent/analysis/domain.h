// Takes one domain, or one job's own memory, through the stages: track, forecast, findings, judge.
#pragma once

#include "agent/analysis/findings/investigator.h"
#include "agent/analysis/judge/assessment.h"
#include "agent/analysis/judge/news.h"
#include "agent/analysis/judge/outlook.h"
#include "agent/analysis/judge/precedence.h"
#include "agent/analysis/track/domain_track.h"

namespace oomcast {

// A job may take this long from its last step until it is known to have stopped for a restart.
inline constexpr double kLongestShutdownSeconds = 60;

class Domain {
 public:
  Domain() = default;
  // Draws the conclusions from `saved` again. It must have a point.
  Domain(const SavedDomainHistory& saved, const DomainProcesses& processes,
         Inspections& inspections);
  [[nodiscard]] SavedDomainHistory saved() const;

  // Call these three in order. The last two may be left out for a sample.
  void measure(double t, const DomainSample& sample, const DomainProcesses& processes);
  DomainGrowth project(const DomainProcesses& processes, const Censuses& censuses);
  // `shielded`: a tighter limit stops the growth first.
  void assess(const DomainProcesses& processes, Inspections& inspections, bool shielded);

  // What went before time `t` says nothing about what follows, as after a kill.
  void begin_job(double t);

  // The same from the next sample on, except that the growth is expected to come again as it was.
  void begin_after_rescue();

  NewsJudge& news() { return news_; }
  [[nodiscard]] const DomainTrack& track() const { return track_; }
  [[nodiscard]] const SharedAssessment& assessment() const { return assessment_; }
  [[nodiscard]] std::optional<double> alarm_since() const { return outlook_.alarm_since(); }

 private:
  [[nodiscard]] std::optional<EarlierGrowth> earlier_growth() const;

  DomainTrack track_;
  std::vector<Workload> workloads_;
  Projector projector_;
  Projection projection_;
  OutlookJudge outlook_;
  Investigator investigator_;
  NewsJudge news_;
  SharedAssessment assessment_;
  std::optional<EarlierGrowth> last_growth_;
  std::optional<EarlierGrowth> precedent_;  // the last that a rescue has ended
  bool is_rescued_ = false;                 // since the last sample
};

}  // namespace oomcast
