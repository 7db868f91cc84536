// Names that the exporters share. They may hold text from watched processes.
#pragma once

#include <sys/sysmacros.h>

#include <array>
#include <cmath>
#include <string>
#include <utility>

#include "agent/base/units.h"
#include "agent/model/state.h"

namespace oomcast {

inline std::string bytes_text(int64_t bytes) {
  return format_bytes(static_cast<double>(bytes));
}

// A size to ask for, as the job's platform takes it: "1.3 GiB (--mem=1332M)".
inline std::string mem_text(double bytes, const Workload& job) {
  const std::string mib = std::to_string(std::llround(std::ceil(bytes / kMiB)));
  return format_bytes(bytes) + " (" +
         (!job.hpc_job.empty()  ? "--mem=" + mib + "M"
          : !job.in.pod.empty() ? "memory: " + mib + "Mi"
                                : "--memory-limit " + mib + "M") +
         ")";
}

// "3.2 s (2.7 s to 3.8 s)".
inline std::string countdown_words(const Countdown& kill) {
  if (kill.latest < 1) return "under a second";
  if (kill.seconds < 1) return "moments (" + format_duration(kill.latest) + " at most)";
  return format_duration(kill.seconds) + " (" + format_duration(kill.earliest) + " to " +
         format_duration(kill.latest) + ")";
}

// Empty where the shape says nothing about growth.
constexpr std::string_view shape_words(Shape shape) {
  return nth(shape, "", "", "", "growing steadily", "growing ever more slowly", "growing in steps",
             "growing in cycles", "growing with spikes");
}

// "the memory limit (64 GiB)", for a reader who knows the job.
inline std::string short_name(const DomainSample& domain) {
  std::string words(domain.is().words);
  if (domain.is().whole_node) return words;
  return words + " (" + bytes_text(domain.limit) + (domain.advisory ? ", not enforced)" : ")");
}

// "1 worker", "2 workers".
inline std::string plural(std::integral auto count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

// "Ray's memory monitor".
constexpr std::string_view killer_words(Killer killer) {
  return nth(killer, "the kernel", "Ray's memory monitor", "the kubelet", "Slurm", "earlyoom",
             "another process");
}

// A /dev/shm's device, as /proc/PID/mountinfo shows it; a job's number; or a list of NUMA nodes.
// Empty for other domains.
inline std::string device_name(const DomainSample& domain) {
  if (domain.id == 0) return "";
  if (domain.kind == DomainKind::job) return std::to_string(domain.id);
  std::string nodes;
  for (int node = 0; node < 64 && domain.kind == DomainKind::numa; ++node) {
    if ((domain.id >> node & 1) != 0) nodes += (nodes.empty() ? "" : ",") + std::to_string(node);
  }
  if (domain.kind != DomainKind::shm) return nodes;
  return std::to_string(major(domain.id)) + ":" + std::to_string(minor(domain.id));
}

// "cgroup /jobs/a", for a reader who does not know the job.
inline std::string long_name(const DomainSample& domain) {
  const std::string name = std::string(domain.is().label) + domain.cgroup + device_name(domain);
  return name.substr(0, name.find_last_not_of(' ') + 1);
}

using Placement = std::array<std::pair<const char*, std::string_view>, 5>;

// Label names and values; a value is empty where it does not apply.
inline Placement placement_labels(const Workload& workload) {
  return {{{"namespace", workload.in.name_space},
           {"pod", workload.in.pod},
           {"container", workload.in.container},
           {"hpc_job", workload.hpc_job},
           {"hpc_step", workload.hpc_step}}};
}

// The same for an owner.
inline std::vector<std::pair<std::string_view, std::string_view>> owner_labels(const Owner& owner) {
  std::vector<std::pair<std::string_view, std::string_view>> labels{{"user", owner.user},
                                                                    {"account", owner.account},
                                                                    {"owner_kind", owner.kind},
                                                                    {"owner_name", owner.name}};
  labels.insert(labels.end(), owner.labels.begin(), owner.labels.end());
  return labels;
}

// What all of a domain's workloads share. A pod counts only within one namespace, and a step only
// within one job.
inline Workload common_to(const DomainState& domain) {
  if (domain.sample.is().whole_node || domain.workloads.empty()) return {};
  Workload common = domain.workloads.front();
  if (domain.workloads.size() > 1) common.name.clear();
  for (const Workload& other : domain.workloads) {
    if (other.in.name_space != common.in.name_space) common.in = {};
    if (other.in.pod != common.in.pod) common.in = {common.in.name_space};
    if (other.in.container != common.in.container) common.in.container.clear();
    if (other.hpc_job != common.hpc_job) common.hpc_job.clear();
    if (common.hpc_job.empty() || other.hpc_step != common.hpc_step) common.hpc_step.clear();
  }
  return common;
}

// "train.py in pod team/bert-0", "train.py in job 4711". Empty for an unwatched process of no job.
inline std::string workload_name(const Workload& workload) {
  std::string place;
  if (!workload.in.pod.empty()) {
    place = "pod " + workload.in.name_space + "/" + workload.in.pod;
  } else if (!workload.hpc_job.empty()) {
    place = "job " + workload.hpc_job;
  }
  return workload.name + (workload.name.empty() || place.empty() ? "" : " in ") + place;
}

// "rank 0 worker 2".
inline std::string role_name(const ProcessRef& process) {
  const Identity& who = process.identity;
  std::string text = who.rank ? "rank " + std::to_string(*who.rank) + " " : "";
  text += who.role == Role::other ? process.comm : std::string(name_of(who.role));
  return who.role == Role::worker ? text + " " + std::to_string(who.slot) : text;
}

// "rank 0 worker 2 (pid 4312)".
inline std::string describe(const ProcessRef& process) {
  return role_name(process) + " (pid " + std::to_string(process.pid) + ")";
}

// "rank 0 worker 2 (pid 4312) of train.py".
inline std::string full_name(const ProcessRef& process) {
  const std::string workload = workload_name(process.identity.workload);
  return describe(process) + (workload.empty() ? "" : " of " + workload);
}

}  // namespace oomcast
