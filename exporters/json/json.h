// Writes oomcast's JSON documents, each on one line. objects.h lists their fields.
#pragma once

#include <string>

#include "agent/model/job_summary.h"
#include "exporters/text/findings.h"

namespace oomcast {

inline constexpr int kJsonSchema = 1;

std::string status_json(const NodeState& state);
std::string kill_report_json(const KillReport& report);
// What a line of the log is about.
std::string news_json(const DomainState& domain);
std::string news_json(const KillReport& report, const ProcessState& victim);
std::string diagnosis_json(const Diagnosis& diagnosis);
std::string summary_json(const JobSummary& job);
std::string job_status_json(const JobStatus& status);
std::string jobs_json(const std::vector<JobRecord>& jobs, std::optional<uint32_t> only_user = {});
// Without a capture of stacks, its lists are empty and its figures 0.
std::string blame_json(const std::optional<Blame>& blame, const std::vector<Holder>& holders = {});
std::string findings_json(const std::vector<Finding>& findings);

}  // namespace oomcast
