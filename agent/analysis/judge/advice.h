// Decides which evidence, which remedies and which limit apply to a domain.
#pragma once

#include "agent/analysis/judge/assessment.h"
#include "agent/model/job_record.h"

namespace oomcast {

// A limit that holds a job with this peak, its code in the page cache, and a run that differs a
// little.
double limit_for_peak(double peak);

// `verdict` is empty while the job runs. No limit is advised that would not hold `job_peak`.
DomainState conclude(const Assessment& known, std::optional<JobVerdict> verdict = std::nullopt,
                     double job_peak = 0);

// Whether the growth is in the job, and nothing shows where it would end.
bool grows_without_end(const Assessment& known);

}  // namespace oomcast
