#include "agent/sources/slurm_claims.h"

#include <map>

#include "agent/base/text.h"

namespace oomcast {
namespace {

enum class Support : uint8_t {
  numbered,      // Slurm itself gives the job's number
  inside_slurm,  // the process is in some job, and its environment says which
  environment,   // nothing but its environment says that it is in a job
  contradicted,
};

struct Case {
  Support support = Support::contradicted;
  std::string_view job;
  std::string_view job_cgroup;  // for `inside_slurm`, where Slurm has made one
};

Case weigh(const SlurmClaim& claim, bool slurmd_runs) {
  const ProcessSample& process = *claim.process;
  const CgroupIds& ids = *claim.cgroup;
  const bool path_counts = !ids.may_be_named_by(process.uid);
  const bool in_job_cgroup = path_counts && ids.in_slurm_job;
  if (path_counts && !ids.hpc_job.empty()) return {Support::numbered, ids.hpc_job};
  // A container's root can give a process any name, slurmstepd too.
  if (!in_job_cgroup && (!ids.pod_uid.empty() || !ids.container_id.empty())) return {};
  if (claim.step_daemons_job && !claim.step_daemons_job->empty())
    return {Support::numbered, *claim.step_daemons_job};
  if (in_job_cgroup) {
    return {Support::inside_slurm, process.facts.hpc_job,
            std::string_view(process.cgroup).substr(0, process.cgroup.find("/step_"))};
  }
  if (claim.step_daemons_job) return {Support::inside_slurm, process.facts.hpc_job};
  return slurmd_runs ? Case() : Case{Support::environment, process.facts.hpc_job};
}

}  // namespace

// A number goes to the best supported claim, and among equals to the oldest. Another process gets
// it too if it is in the same job's cgroup or, without one, has the same support and user.
std::vector<std::string> settle_slurm_jobs(std::span<const SlurmClaim> claims, bool slurmd_runs) {
  std::vector<Case> cases;
  cases.reserve(claims.size());
  for (const SlurmClaim& claim : claims) cases.push_back(weigh(claim, slurmd_runs));
  std::vector<std::string> jobs(claims.size());
  std::map<std::string_view, size_t> holders;
  std::map<std::string_view, std::string_view> jobs_by_cgroup;
  for (const Support support : {Support::numbered, Support::inside_slurm, Support::environment}) {
    for (size_t i = 0; i < cases.size(); ++i) {
      const Case& own = cases[i];
      if (own.support != support || own.job.empty()) continue;
      if (const auto known = jobs_by_cgroup.find(own.job_cgroup); known != jobs_by_cgroup.end()) {
        jobs[i] = known->second;
        continue;
      }
      const size_t holder = holders.try_emplace(own.job, i).first->second;
      if (support != Support::numbered &&
          (cases[holder].support != support || cases[holder].job_cgroup != own.job_cgroup ||
           claims[holder].process->uid != claims[i].process->uid))
        continue;
      jobs[i] = own.job;
      if (!own.job_cgroup.empty()) jobs_by_cgroup.emplace(own.job_cgroup, own.job);
    }
  }
  return jobs;
}

std::string job_in_step_title(std::string_view title) {
  constexpr std::string_view kStart = "slurmstepd: [";
  if (!title.starts_with(kStart)) return "";
  title.remove_prefix(kStart.size());
  const auto job = parse_number<uint32_t>(title.substr(0, title.find_first_of(".]")));
  return job ? std::to_string(*job) : "";
}

}  // namespace oomcast
