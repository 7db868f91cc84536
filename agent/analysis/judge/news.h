// Decides whom a domain's trouble concerns, and when there is something to tell them.
#pragma once

#include "agent/model/domain_state.h"

namespace oomcast {

// Follows one domain.
class NewsJudge {
 public:
  struct Bulletin {
    News news = News::none;
    std::vector<Workload> at_risk;
  };

  NewsJudge() = default;
  explicit NewsJudge(std::optional<NewsTold> told) : told_(std::move(told)) {}
  [[nodiscard]] const std::optional<NewsTold>& told() const { return told_; }

  // Call once a sample. An alarm is news five times at most, its end included.
  Bulletin judge(const DomainState& domain, double now);

  void begin_job();

  // The alarm will end and come again with each rescue, so only what is new about it is then said.
  void note_rescue();

 private:
  static News during_alarm(const NewsTold& told, const DomainState& domain, double now,
                           bool spreads);

  std::optional<NewsTold> told_;         // until the job fits
  std::optional<NewsTold> told_before_;  // of the last job, which may have ended for a restart
};

}  // namespace oomcast
