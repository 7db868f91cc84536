// All that is known of a domain at one sample, from which the advice is drawn.
#pragma once

#include <memory>

#include "agent/analysis/findings/findings.h"
#include "agent/analysis/forecast/forecast.h"

namespace oomcast {

struct Assessment {
  DomainSample sample;
  std::vector<Workload> workloads;
  Projection projection;
  Forecast forecast;
  bool thrashing = false;
  Findings findings;
  double high = 0;  // the highest use since the sample before
  double job_began = 0;
  double node_bytes = 0;  // the node's memory; 0 if unknown
};

// A job keeps the one that its verdict rests on.
using SharedAssessment = std::shared_ptr<const Assessment>;

}  // namespace oomcast
