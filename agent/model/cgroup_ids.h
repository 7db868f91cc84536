// The pod, container and Slurm job that a cgroup belongs to, as read from its path.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace oomcast {

// Each is empty where the path does not hold it.
struct CgroupIds {
  std::string pod_uid;  // of a static pod, its config hash
  std::string container_id;
  std::string hpc_job;
  std::string hpc_step;
  bool in_slurm_job = false;  // also where the path does not hold the job's number
  bool user_managed = false;  // below a user's own systemd instance

  // Whether this user could have made the cgroup, with the name of someone else's job or pod.
  [[nodiscard]] bool may_be_named_by(std::optional<uint32_t> uid) const {
    return user_managed && uid > 0U;
  }
};

// Knows containerd, CRI-O, Docker and Podman under either cgroup driver, and Slurm on v1 and v2.
CgroupIds ids_in_cgroup(std::string_view path);

struct CgroupIdTable {
  std::map<std::string, CgroupIds> by_path;

  [[nodiscard]] const CgroupIds& of(const std::string& path) const {
    static const CgroupIds none;
    const auto found = by_path.find(path);
    return found == by_path.end() ? none : found->second;
  }

  // Moves the path's entry over from `known`, and parses the path only if that has none.
  const CgroupIds& add(const std::string& path, CgroupIdTable& known);
};

}  // namespace oomcast
