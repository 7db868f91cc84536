#include "agent/model/cgroup_ids.h"

#include <algorithm>

#include "agent/base/text.h"

namespace oomcast {
namespace {

constexpr std::string_view kHex = "0123456789abcdef";
constexpr size_t kContainerIdLength = 64;

bool is_made_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

// "pod<uid>", or from the systemd driver "kubepods-burstable-pod<uid with underscores>.slice".
std::string pod_uid_in(std::string_view level) {
  const size_t marker = level.starts_with("pod") ? 0 : level.find("-pod");
  if (marker == std::string_view::npos) return {};
  level.remove_prefix(level.find("pod", marker) + 3);
  std::string uid(level.substr(0, level.find('.')));
  std::ranges::replace(uid, '_', '-');
  return (uid.size() == 36 || uid.size() == 32) && is_made_of(uid, "0123456789abcdef-") ? uid : "";
}

// "<id>", "cri-containerd-<id>.scope", "crio-<id>", or "<pod slice>:cri-containerd:<id>".
std::string container_id_in(std::string_view level) {
  if (level.ends_with(".scope")) level.remove_suffix(6);
  if (level.find("conmon") != std::string_view::npos) return {};  // CRI-O's monitor process
  const std::string_view id = level.substr(level.find_last_of("-:") + 1);
  return std::string(id.size() == kContainerIdLength && is_made_of(id, kHex) ? id : "");
}

}  // namespace

CgroupIds ids_in_cgroup(std::string_view path) {
  CgroupIds ids;
  bool under_kubelet = false;
  bool under_slurm = false;
  for (const std::string_view level : split(path, '/')) {
    ids.user_managed |= level.starts_with("user@") && level.ends_with(".service");
    under_kubelet |= level.find("kubepods") != std::string_view::npos;
    if (std::string uid = under_kubelet ? pod_uid_in(level) : ""; !uid.empty()) {
      ids.pod_uid = std::move(uid);
      ids.container_id.clear();  // an id above the pod is that of a node run as a container
    }
    if (ids.container_id.empty()) ids.container_id = container_id_in(level);

    // From Slurm 26.05, the job's level has an opaque name in place of its number.
    ids.in_slurm_job |= under_slurm && level.starts_with("step_");
    if (under_slurm && level.starts_with("job_") && is_made_of(level.substr(4), "0123456789")) {
      if (ids.hpc_job.empty()) ids.hpc_job = level.substr(4);
    } else if (under_slurm && level.starts_with("step_") && ids.hpc_step.empty()) {
      ids.hpc_step = printable(level.substr(5));
    }
    under_slurm |=
        level == "slurm" || level.starts_with("slurm_") || level.ends_with("slurmstepd.scope");
  }
  return ids;
}

const CgroupIds& CgroupIdTable::add(const std::string& path, CgroupIdTable& known) {
  const auto [entry, is_new] = by_path.try_emplace(path);
  if (is_new) {
    auto old = known.by_path.extract(path);
    entry->second = old ? std::move(old.mapped()) : ids_in_cgroup(path);
  }
  return entry->second;
}

}  // namespace oomcast
