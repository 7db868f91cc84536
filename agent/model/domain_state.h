// One domain at one sample, with what the analysis concludes about it.
#pragma once

#include <vector>

#include "agent/model/diagnosis.h"
#include "agent/model/forecast.h"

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

  [[nodiscard]] bool is_in_trouble() const { return forecast.kill || thrashing; }
};

}  // namespace oomcast
