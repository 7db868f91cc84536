// The settings of the programs that kill for lack of memory before the kernel does.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "agent/sources/procfs/environment.h"

namespace oomcast {

// A figure that is given as a share of some total, in bytes, or as the smaller of the two.
struct Amount {
  std::optional<double> share;
  std::optional<double> bytes;

  [[nodiscard]] double of(double total) const;
};

// What Ray's monitor leaves free. Empty if the monitor is off.
std::optional<Amount> parse_ray(const Environment& raylet);

struct EarlyoomSettings {
  Amount memory;                // it acts once less than this is available
  Amount swap;                  // and less than this is free
  bool of_user_memory = false;  // the share is of what is available or anonymous, as from 1.8
};

// `cmdline` is /proc/PID/cmdline. Empty for a dry run.
std::optional<EarlyoomSettings> parse_earlyoom(std::string_view cmdline);

// The value of "--name=value" or "--name value".
std::optional<std::string_view> flag_value(std::string_view cmdline, std::string_view name);

// The first "MAJOR.MINOR.PATCH" in `text`. 23.02.6 is 230206.
std::optional<int32_t> parse_release(std::string_view text);

// A kubelet's thresholds on memory.available.
struct KubeletSettings {
  std::optional<Amount> hard;
  std::optional<Amount> soft;
  bool limits_pods = true;  // the hard one also holds for the cgroup of all pods
};

// From its flags, and the YAML or JSON of its --config and of its drop-in files, in their order.
KubeletSettings parse_kubelet(std::string_view cmdline, std::string_view config,
                              std::span<const std::string> drop_ins = {});

// What Slurm's OverMemoryKill adds up: a figure of each process, or of each task's cgroup.
enum class SlurmMeasure : uint8_t { rss, anonymous, proportional, cgroup, cgroup_no_file_cache };

// From slurm.conf. Empty unless OverMemoryKill is on.
std::optional<SlurmMeasure> parse_slurm(std::string_view config);

}  // namespace oomcast
