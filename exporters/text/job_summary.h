// The lines that `oomcast run` ends with.
#pragma once

#include <string>

#include "agent/model/job_summary.h"

namespace oomcast {

// A heading and indented lines, all printable, each ending in a newline.
std::string summary_text(const JobSummary& job, std::string_view host);

// The same in short, for a job that was rescued. May hold text from any process.
std::string closing_text(const JobSummary& job);

// Says that something other than the job was filling this limit. May hold text from any process.
std::string crowding_sentence(const DomainState& crowded);

}  // namespace oomcast
