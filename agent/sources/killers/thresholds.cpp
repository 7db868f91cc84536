#include "agent/sources/killers/thresholds.h"

#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "agent/base/file.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

namespace fs = std::filesystem;

// `room` is what the killer leaves for growth. It becomes the domain's if it acts first.
void offer(DomainSample& domain, Killer killer, double room) {
  const auto of_kernel = static_cast<double>(domain.limit + domain.swap_limit - domain.used());
  const auto margin =
      std::min(static_cast<int64_t>(of_kernel - room), domain.limit + domain.swap_limit - 1);
  if (margin <= domain.killer_margin) return;
  domain.killer = killer;
  domain.killer_margin = margin;
}

// A process controls the path, so a device or a FIFO there must not be opened.
std::string read_regular(const fs::path& path) {
  std::error_code ignored;
  return is_regular_file(path, ignored) ? read_or_empty(path) : "";
}

// A path as the process in `folder` of /proc sees it.
fs::path seen_by(const fs::path& folder, const fs::path& path) {
  return folder / (path.is_absolute() ? "root" : "cwd") / path.relative_path();
}

// The *.conf files at any depth, in the kubelet's order. The search is bounded, since a process
// chose the folder.
std::vector<std::string> read_drop_ins(const fs::path& folder) {
  constexpr int kMostEntries = 256;
  std::set<fs::path> paths;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, error);
  for (int seen = 0; !error && entry != end(entry) && seen < kMostEntries;
       ++seen, entry.increment(error)) {
    if (entry->path().extension() == ".conf") paths.insert(entry->path());
  }
  std::vector<std::string> files(paths.size());
  std::ranges::transform(paths, files.begin(), read_regular);
  return files;
}

// From the Python package that holds the raylet's program.
std::optional<int32_t> release_of_ray(const fs::path& folder) {
  std::error_code ignored;
  const std::string program = read_symlink(folder / "exe", ignored);
  const size_t package = program.rfind("/core/src/ray/raylet/");
  if (package == std::string::npos) return std::nullopt;
  const std::string text =
      read_regular(seen_by(folder, program.substr(0, package)) / "_version.py");
  return parse_release(text.substr(std::min(text.find("\nversion"), text.size())));
}

bool is_pods_root(const DomainSample& domain) {
  return domain.cgroup.ends_with("/kubepods") || domain.cgroup.ends_with("kubepods.slice");
}

double available_in(const DomainSample& domain) {
  return static_cast<double>(domain.limit - domain.unreclaimable());
}

void apply_earlyoom(const EarlyoomSettings& earlyoom, DomainSample& host) {
  const auto figure = [](int64_t bytes) { return static_cast<double>(bytes); };
  const bool of_user = earlyoom.of_user_memory && !earlyoom.memory.bytes;
  const double total = of_user ? available_in(host) + figure(host.anon) : figure(host.limit);
  const double swap =
      figure(host.swap_limit - host.swap) - earlyoom.swap.of(figure(host.swap_limit));
  offer(host, Killer::earlyoom,
        available_in(host) - earlyoom.memory.of(total) + std::max(swap, 0.0));
}

}  // namespace

// The kubelet counts active cache as used. Once free memory is gone, the kernel keeps a share of
// the cache inactive: half under 1 GiB, and above that one part in 1 + sqrt(10 * GiB). So eviction
// waits until the whole cache has shrunk so far that this share is the threshold.
double cache_at_eviction(const DomainSample& domain, double threshold) {
  constexpr double kGiB = 1024 * kMiB;
  const auto active = static_cast<double>(domain.active_cache);
  if (static_cast<double>(domain.page_cache) - active < threshold) return active;
  const double t = threshold / kGiB;
  const double root = (t * std::sqrt(10) + std::sqrt(10 * t * t + 4 * t)) / 2;
  return std::min(active, root < 1 ? threshold : root * root * kGiB - threshold);
}

void apply_kubelet(const KubeletSettings& kubelet, std::vector<DomainSample>& domains) {
  const auto apply = [](const std::optional<Amount>& amount, DomainSample& domain) {
    const double threshold = amount ? amount->of(static_cast<double>(domain.limit)) : 0;
    if (threshold <= 0) return;
    // The node's working set is that of its root cgroup, which leaves out the kernel's memory.
    const double unseen = domain.kind == DomainKind::host ? static_cast<double>(domain.kernel) : 0;
    offer(domain, Killer::kubelet,
          available_in(domain) + unseen - cache_at_eviction(domain, threshold) - threshold);
  };
  for (DomainSample& domain : domains) {
    const bool is_host = domain.kind == DomainKind::host;
    if (is_host || (kubelet.limits_pods && is_pods_root(domain))) apply(kubelet.hard, domain);
    if (is_host) apply(kubelet.soft, domain);
  }
}

KillerThresholds::Program KillerThresholds::read(const ProcessSample& process) const {
  const fs::path folder = procfs_.of(process.key.pid);
  const std::string cmdline = read_or_empty(folder / "cmdline");
  Program program;
  if (process.facts.comm == "raylet") {
    const std::string variables = read_or_empty(folder / "environ");
    const Environment environment(variables);
    const std::string by_group = lower_case(environment.text("RAY_worker_killing_policy_by_group"));
    program.ray = {.free = parse_ray(environment),
                   .kills_idle_first =
                       release_of_ray(folder) >= 2'56'00 && by_group != "true" && by_group != "1"};
    const fs::path cgroups = folder / "root/sys/fs/cgroup";
    struct stat node {};
    if (stat((cgroups / "memory").c_str(), &node) == 0 || stat(cgroups.c_str(), &node) == 0)
      program.ray->container = node.st_ino;
  } else if (process.facts.comm == "earlyoom") {
    program.earlyoom = parse_earlyoom(cmdline);
    // Only from 1.8 does it print these words.
    if (program.earlyoom)
      program.earlyoom->of_user_memory =
          has_substring(read_regular(folder / "exe"), "user mem total");
  } else {
    const auto config = flag_value(cmdline, "--config").value_or("");
    const auto drop_ins = flag_value(cmdline, "--config-dir").value_or("");
    program.kubelet = parse_kubelet(
        cmdline, read_regular(seen_by(folder, config)),
        drop_ins.empty() ? std::vector<std::string>() : read_drop_ins(seen_by(folder, drop_ins)));
  }
  return program;
}

// Under resource isolation, the raylet is in ray-node_ID/system/leaf and its workers are below
// ray-node_ID/user. From 2.56 it gives the latter a memory.high, and kills when the workers'
// anonymous memory and the shared memory of both reach that. Empty if there is no such threshold.
std::optional<double> KillerThresholds::isolated_room(std::string_view raylet_cgroup) const {
  constexpr std::string_view kLeaf = "/system/leaf";
  if (!raylet_cgroup.ends_with(kLeaf)) return std::nullopt;
  const std::string node(raylet_cgroup.substr(0, raylet_cgroup.size() - kLeaf.size()));
  const auto high = parse_number<int64_t>(trim(cgroups_.read(node + "/user", "memory.high")));
  if (!high) return std::nullopt;
  const auto user = cgroups_.memory_stat(node + "/user");
  const auto system = cgroups_.memory_stat(node + "/system");
  if (!user || !system) return std::nullopt;
  return static_cast<double>(*high - (*user)["anon"] - (*user)["shmem"] - (*system)["shmem"]);
}

// Ray works out its threshold as it starts, and keeps it when its container is resized.
void KillerThresholds::apply_ray(Raylet& raylet, const ProcessSample& process, DomainSample& host,
                                 std::vector<DomainSample>& domains) const {
  const auto container = std::ranges::find_if(domains, [&](const DomainSample& domain) {
    return domain.kind == DomainKind::cgroup && domain.id == raylet.container &&
           domain.limit <= host.limit;
  });
  DomainSample& domain = container != domains.end() ? *container : host;
  if (raylet.total == 0) raylet.total = domain.limit;
  const auto total = static_cast<double>(raylet.total);
  if (const auto room = isolated_room(process.cgroup)) {
    offer(domain, Killer::ray, *room);
  } else if (raylet.free) {
    offer(domain, Killer::ray,
          total - raylet.free->of(total) - static_cast<double>(domain.unreclaimable()));
  }
  if (domain.killer == Killer::ray) domain.kills_idle_first = raylet.kills_idle_first;
}

void KillerThresholds::apply(const KernelReading& reading, Snapshot& snapshot) {
  std::vector<DomainSample>& domains = snapshot.domains;
  const auto host = std::ranges::find(domains, DomainKind::host, &DomainSample::kind);
  if (host == domains.end()) return;
  auto known = std::exchange(programs_, {});
  for (const TaskReading& task : reading.table) {
    const ProcessSample& process = task.sample;
    const std::string& comm = process.facts.comm;
    if ((comm != "raylet" && comm != "earlyoom" && comm != "kubelet") || process.facts.forked)
      continue;
    // Ray kills only its own workers.
    if (comm == "raylet" &&
        std::ranges::count(snapshot.processes, process.key, &ProcessSample::key) == 0)
      continue;
    if (!programs_.insert(known.extract(process.key)).inserted)
      programs_[process.key] = read(process);
    Program& program = programs_[process.key];
    if (program.ray) apply_ray(*program.ray, process, *host, domains);
    if (program.earlyoom) apply_earlyoom(*program.earlyoom, *host);
    if (program.kubelet) apply_kubelet(*program.kubelet, domains);
  }
}

}  // namespace oomcast
