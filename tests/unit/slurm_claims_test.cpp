#include "agent/sources/slurm_claims.h"

#include <random>

#include "support.h"

namespace oomcast::test {
namespace {

struct Claimant {
  std::string cgroup;
  uint32_t uid = 0;
  std::string claimed;
  std::optional<std::string> step_daemons_job;
};

std::vector<std::string> settle(const std::vector<Claimant>& claimants, bool slurmd_runs = false) {
  std::vector<ProcessSample> processes(claimants.size());
  std::vector<CgroupIds> ids(claimants.size());
  std::vector<SlurmClaim> claims(claimants.size());
  for (size_t i = 0; i < claimants.size(); ++i) {
    const Claimant& one = claimants[i];
    processes[i] = {.facts = {.hpc_job = one.claimed}, .cgroup = one.cgroup, .uid = one.uid};
    ids[i] = ids_in_cgroup(one.cgroup);
    claims[i] = {&processes[i], &ids[i], one.step_daemons_job};
  }
  return settle_slurm_jobs(claims, slurmd_runs);
}

using Jobs = std::vector<std::string>;
const std::string kOpaque = "/system.slice/slurmstepd.scope/";
const std::string kPod = "/kubepods/pod" + std::string(32, 'a');

}  // namespace

TEST_CASE("where a cgroup has no number, its oldest process names the job") {
  CHECK(settle({{kOpaque + "sA/step_0", 1, "7"},
                {kOpaque + "sB/step_0", 1, "8"},
                {kOpaque + "sB/step_1", 1, "7"},
                {kOpaque + "sC/step_0", 1, "7"}}) == Jobs{"7", "8", "8", ""});
}

TEST_CASE("the environment alone counts only where slurmd does not run") {
  const std::vector<Claimant> both{{"/", 1, "7"}, {"/", 2, "8", ""}};
  CHECK(settle(both, false) == Jobs{"7", "8"});
  CHECK(settle(both, true) == Jobs{"", "8"});
  CHECK(settle({{kPod, 0, "7", "7"}}) == Jobs{""});
}

TEST_CASE("no claim by another user changes or joins a job that Slurm vouches for") {
  std::mt19937 random(1);
  const std::vector<Claimant> real{{"/slurm/uid_1/job_7/step_0", 1, "7"},
                                   {kOpaque + "sA/step_0", 1, "7", "7"},
                                   {"/system.slice/slurmd.service", 1, "7", "7"}};
  const std::vector<Claimant> forged{{"/", 2, "7"},
                                     {"/", 2, "7", ""},
                                     {"/", 2, "7", "8"},
                                     {kPod, 2, "7"},
                                     {"/slurm/uid_2/job_8/step_0", 2, "7"},
                                     {kOpaque + "sB/step_0", 2, "7"},
                                     {"/user.slice/user@2.service/slurm/job_7/step_0", 2, "7"}};
  for (int round = 0; round < 300; ++round) {
    std::vector<Claimant> all{real[random() % real.size()]};
    for (int i = 0; i < 4; ++i) all.push_back(forged[random() % forged.size()]);
    std::ranges::shuffle(all, random);
    const Jobs jobs = settle(all, random() % 2 == 0);
    for (size_t i = 0; i < all.size(); ++i) REQUIRE((jobs[i] == "7") == (all[i].uid == 1));
  }
}

TEST_CASE("slurmstepd's title gives its job") {
  CHECK(job_in_step_title("slurmstepd: [5120.batch]") == "5120");
  CHECK(job_in_step_title("slurmstepd: [sEKNKTV3WPV500.0]").empty());
  CHECK(job_in_step_title("/usr/sbin/slurmstepd").empty());
}

}  // namespace oomcast::test
