#include "agent/model/owner.h"

#include <numeric>

namespace oomcast {

Share share_of(const Workload& workload, std::optional<uint32_t> uid) {
  const Workload job = job_of(workload);
  const std::string& name_space = workload.in.name_space;
  return {.owner = !name_space.empty() ? "namespace " + name_space
                   : uid               ? "user " + std::to_string(*uid)
                                       : "",
          .job = job.hpc_job + "/" + job.in.pod + "/" + job.in.container + "/" + job.name};
}

std::vector<size_t> fair_order(std::span<const Share> shares) {
  std::vector<size_t> order(shares.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<size_t> turns(shares.size());
  for (const bool among_jobs : {true, false}) {
    std::map<std::pair<std::string_view, std::string_view>, size_t> counts;
    for (const size_t index : order) {
      const Share& share = shares[index];
      turns[index] = counts[{share.owner, among_jobs ? std::string_view(share.job) : ""}]++;
    }
    std::ranges::sort(order, {}, [&](size_t index) { return std::pair(turns[index], index); });
  }
  return order;
}

}  // namespace oomcast
