// One domain at one sample, with what the analysis concludes about it.
#pragma once

#include <set>
#include <vector>

#include "agent/model/diagnosis.h"
#include "agent/model/forecast.h"
#include "agent/model/owner.h"

namespace oomcast {

// What people are to be told of a domain at this sample.
enum class News : uint8_t {
  none,
  alarm,      // it has begun, concerns another job, or has a new cause or better advice
  stuck,      // the domain has begun to thrash
  nearer,     // far less time is left than was last said
  moved,      // the deadline is far from the one that was last said
  ended,      // the alarm is over, but the job is not known to fit
  all_clear,  // after an alarm, the job fits
  last = all_clear
};
constexpr std::string_view name_of(News news) {
  return nth(news, "none", "alarm", "stuck", "nearer", "moved", "ended", "all_clear");
}

// What has been said since an alarm began.
struct NewsTold {
  int32_t messages = 0;
  double time = 0;  // of the last one
  Countdown kill;
  std::set<Cause> causes;
  std::set<Workload> at_risk;
  int32_t advice = 0;  // the best that was given: 0 for a guess, 1 for a remedy, 2 with a variable
  bool stuck = false;
  bool moved = false;  // that was the last thing said
  bool ended = false;
  bool rescued = false;
};

struct DomainState {
  DomainSample sample;
  std::vector<Workload> workloads;
  Forecast forecast;
  Diagnosis diagnosis;
  bool thrashing = false;
  bool first = false;  // no domain that shares a workload with it runs out sooner
  double high = 0;     // the highest use since the sample before
  // The workloads that its forecast concerns. For the others it is trouble beside them.
  std::vector<Workload> at_risk;
  News news = News::none;
  double job_began = 0;  // changes when a job in it starts, ends or is killed
  // What its workloads have in common, if it is one owner's limit. Otherwise it is the node's.
  std::optional<Owner> owner;
  int32_t in_a_row = 1;  // as in KillReport, of the kill that is foreseen

  [[nodiscard]] bool is_in_trouble() const { return forecast.kill || thrashing; }
};

}  // namespace oomcast
