// Finished jobs, as `oomcast jobs` prints them.
#pragma once

#include "agent/model/job_record.h"

namespace oomcast {

// A line for each job.
std::string jobs_table(const std::vector<JobRecord>& jobs);

// A few lines for the job's owner.
std::string job_record_text(const JobRecord& job, std::string_view host);

// What to ask for next time, or why that is not known.
std::string next_time(const JobRecord& job);

// A labelled line of a summary, wrapped and printable.
std::string summary_row(std::string_view label, const std::string& text);

}  // namespace oomcast
