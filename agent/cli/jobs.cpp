#include <unistd.h>

#include <cerrno>

#include "agent/base/log.h"
#include "agent/base/text.h"
#include "agent/cli/commands.h"
#include "agent/launch/output_names.h"
#include "agent/storage/state_dir.h"
#include "agent/top/feed.h"
#include "exporters/json/json.h"
#include "exporters/terminal/line.h"
#include "exporters/text/job_records.h"

namespace oomcast {
namespace {

constexpr const char* kJobsNotes =
    R"(Root reads every job that this node's agent has stored, whether or not the agent is
running. Other users get their own jobs from the agent at 127.0.0.1:9787.
PEAK is the memory that the job could not do without. SUMMED RSS counts a shared page in
each process, as sacct does with jobacct_gather/linux.

Examples:
  oomcast jobs
  sudo oomcast jobs --job 4711
  sudo oomcast jobs --json | jq '.[] | select(.peak_bytes < .limit_bytes / 2)')";

struct JobsOptions {
  HttpClient http_client = nullptr;
  std::string agent;
  AgentAccess access;
  std::string state_dir = "/var/lib/oomcast";
  std::string job;
  bool json = false;
};

Result<std::vector<JobRecord>> jobs_from_agent(const JobsOptions& options, const std::string& url) {
  auto jobs = ask_agent(options.http_client, url + "/api/v1/jobs", options.access)
                  .and_then(json::parse_jobs);
  return jobs ? std::move(jobs) : fail_in("no jobs from " + url_to_show(url), jobs.error());
}

// A user who may not read the state directory gets that user's own jobs from the agent.
Result<std::vector<JobRecord>> finished_jobs(const JobsOptions& options) {
  if (!options.agent.empty()) return jobs_from_agent(options, options.agent);
  const auto saved = access((options.state_dir + "/.").c_str(), X_OK) == 0
                         ? load_jobs(options.state_dir)
                         : fail_errno("cannot read the state directory " + options.state_dir, errno,
                                      "start `oomcast agent`, or give its --state-dir");
  if (saved) return saved->finished;
  if (saved.error().code != EACCES) return tl::unexpected(saved.error());
  auto own = jobs_from_agent(options, kLocalAgent);
  if (own) return own;
  return fail(saved.error().cause + ", and " + own.error().cause,
              "use sudo, or give --agent the agent's address");
}

Result<> print_jobs(const JobsOptions& options) {
  auto finished = finished_jobs(options);
  if (!finished) return tl::unexpected(finished.error());
  std::vector<JobRecord>& jobs = *finished;
  const std::string_view wanted = trim(options.job);
  // Any job can give its program the name of another's number.
  const bool is_number = parse_number<uint32_t>(wanted).has_value();
  std::erase_if(jobs, [&](const JobRecord& job) {
    const Workload& is = job.workload;
    if (is_number) return wanted != is.hpc_job && wanted != is.in.pod;
    return !wanted.empty() && wanted != is.name && wanted != is.in.pod &&
           wanted != is.in.name_space + "/" + is.in.pod;
  });
  if (options.json) return write_stdout(jobs_json(jobs) + "\n");
  if (wanted.empty()) {
    terminal::adopt_locale();
    if (jobs.empty())
      log::notice(geteuid() == 0 ? "no job has finished on this node yet"
                                 : "no job of yours has finished on this node yet");
    return write_stdout(jobs.empty() ? "" : jobs_table(jobs));
  }
  if (jobs.empty()) return fail("no finished job is called '" + options.job + "'");
  return write_stdout(job_record_text(jobs.back(), short_host_name()));
}

}  // namespace

Subcommand jobs_command(HttpClient http_client) {
  static JobsOptions o{.http_client = http_client};
  return {.name = "jobs",
          .summary = "List what finished jobs used, and what they should ask for",
          .notes = kJobsNotes,
          .flags = {text_flag("--state-dir", "DIR", o.state_dir, "The agent's state directory"),
                    excluding("--state-dir", agent_flag(o.agent)), agent_token_flag(o.access.token),
                    agent_authority_flag(o.access.ca_file),
                    text_flag("--job", "NAME", o.job,
                              "Sum up the last job with this Slurm id, pod name or workload name"),
                    switch_flag("--json", o.json, "Print the jobs as a JSON list")},
          .run = [](auto) { return print_jobs(o).map([] { return 0; }); }};
}

}  // namespace oomcast
