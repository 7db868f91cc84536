// Reads oomcast's JSON documents back.
#pragma once

#include <string_view>

#include "agent/base/error.h"
#include "agent/model/owner.h"
#include "exporters/json/received.h"

namespace oomcast::json {

// For replies of a server that is not trusted: a field that is missing or of another type is
// unknown, and text is cut to a bounded length.
Result<Status> parse_status(std::string_view text);
Result<std::vector<Kill>> parse_kills(std::string_view text);  // a list of reports, or one
Result<std::vector<JobRecord>> parse_jobs(std::string_view text);
Result<std::string> as_ascii_line(std::string_view text);  // the same value

// Reads one kill report, a list of them, one a line, or the `kills` of a run's summary. A field of
// the wrong type is an error that names its path.
Result<std::vector<KillReport>> read_kill_reports(const std::string& text);

// Whether a stored file is a kill report that can be served as it is, and if so, whose.
Result<Share> check_kill_report(std::string_view text);

}  // namespace oomcast::json
