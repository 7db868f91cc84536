// Decides whom a domain's trouble concerns, and when there is something to tell them.
#pragma once

#include <set>

#include "agent/model/domain_state.h"

namespace oomcast {

// Follows one domain.
class NewsJudge {
 public:
  struct Bulletin {
    News news = News::none;
    std::vector<Workload> at_risk;
  };

  // Call once a sample. An alarm is news five times at most, its end included.
  Bulletin judge(const DomainState& domain, double now);

  void begin_job();

  // The alarm will end and come again with each rescue, so only what is new about it is then said.
  void note_rescue();

 private:
  // What has been said since an alarm began.
  struct Told {
    int messages = 0;
    double time = 0;  // of the last one
    Countdown kill;
    std::set<Cause> causes;
    std::set<Workload> at_risk;
    int advice = 0;  // the best that was given: 0 for a guess, 1 for a remedy, 2 with a variable
    bool stuck = false;
    bool moved = false;  // that was the last thing said
    bool ended = false;
    bool rescued = false;
  };

  static News during_alarm(const Told& told, const DomainState& domain, double now, bool spreads);

  std::optional<Told> told_;         // until the job fits
  std::optional<Told> told_before_;  // of the last job, which may have ended for a restart
};

}  // namespace oomcast
