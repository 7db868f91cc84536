#include "agent/sources/cgroupfs/cgroupfs.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "agent/base/file.h"
#include "agent/base/system.h"
#include "agent/base/text.h"
#include "agent/sources/procfs/counters.h"

namespace oomcast {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kUnlimited = int64_t{1} << 60;

bool is_gone(const Error& error) {
  return error.code == ENOENT || error.code == ENODEV;
}

// A file with one number or "max". One that is missing counts as `fallback`.
Result<int64_t> read_value(KeptFiles& files, const char* name, int64_t fallback) {
  const auto text = files.read(name);
  if (!text)
    return is_gone(text.error()) ? Result<int64_t>(fallback) : tl::unexpected(text.error());
  const std::string_view word = trim(*text);
  if (word == "max") return kUnlimited;
  const auto value = parse_number<uint64_t>(word);
  if (!value)
    return fail(
        fmt::format("{}: expected a number or 'max', found '{}'", files.path_of(name), word));
  return static_cast<int64_t>(std::min<uint64_t>(*value, kUnlimited));
}

// For optional files: any error gives `fallback`.
int64_t value_or(KeptFiles& files, const char* name, int64_t fallback) {
  return read_value(files, name, fallback).value_or(fallback);
}

int64_t value_or(const fs::path& path, int64_t fallback) {
  KeptFiles whole_paths("", false);
  return value_or(whole_paths, path.c_str(), fallback);
}

// The part of the LRU figures that the two versions share. `prefix` is "total_" on v1, and `cache`
// includes shared memory.
void read_lists(const Counters& stat, const std::string& prefix, int64_t cache,
                DomainReading& domain) {
  const auto get = [&](const char* name) { return stat[prefix + name]; };
  const int64_t swap_cached = get("swapcached");
  const PageLists& lists =
      domain.lists = {.anon = domain.anon,
                      .files = cache - domain.shmem,
                      .shmem = domain.shmem,
                      .swap_cached = swap_cached,
                      .on_anon_lists = get("active_anon") + get("inactive_anon"),
                      .on_file_lists = get("active_file") + get("inactive_file"),
                      .unevictable = get("unevictable")};
  domain.unmapped = lists.unmapped();
  domain.page_cache = lists.on_file_lists + domain.unmapped;
  // The kubelet counts all but the inactive file list as used, as it does unmapped huge pages.
  domain.active_cache = get("active_file") + domain.unmapped;
  domain.refaulted = stat.refaults(prefix) * page_size();
  // Locked anonymous pages are already in `anon`; what else is unevictable is locked file pages.
  const int64_t listed = lists.on_anon_lists + lists.unevictable - domain.unmapped;
  domain.locked =
      std::clamp<int64_t>(listed - domain.anon - domain.shmem - swap_cached, 0, lists.unevictable);
  // A page that is being written to swap is counted in neither `anon` nor `swap`.
  domain.swap +=
      std::clamp<int64_t>(listed - domain.anon - domain.shmem - domain.locked, 0, swap_cached);
}

// Pages on their way to swap, and the unmapped parts of huge pages, are on the lists alone.
int64_t pages_in(const PageLists& lists) {
  return std::max(lists.counted(), lists.listed());
}

// What a cgroup is charged beyond the `itemised` lines of its memory.stat, such as hugetlb pages.
// Each CPU holds back part of the total and of each line, so a small difference means nothing. The
// total is read before memory.stat and again now, since it can move fast.
int64_t unitemised_in(KeptFiles& files, const char* total_file, int64_t total_before,
                      int64_t itemised, int64_t limit) {
  constexpr int64_t kPagesHeldByEachCpu = 256;
  static const int64_t kCpus = sysconf(_SC_NPROCESSORS_ONLN);
  const int64_t noise = std::max(kPagesHeldByEachCpu * kCpus * page_size(), limit / 100);
  if (total_before - itemised <= noise) return 0;
  const int64_t rest = std::min(total_before, value_or(files, total_file, 0)) - itemised;
  return rest > noise ? rest : 0;
}

Result<> read_use_v1(KeptFiles& files, DomainReading& domain) {
  domain.highest_charge = value_or(files, "memory.max_usage_in_bytes", 0);
  const int64_t total = value_or(files, "memory.usage_in_bytes", 0);
  const auto stat = Counters::read(files, "memory.stat", {"total_rss"});
  if (!stat) return tl::unexpected(stat.error());
  domain.anon = (*stat)["total_rss"];
  domain.shmem = (*stat)["total_shmem"];
  domain.kernel = value_or(files, "memory.kmem.usage_in_bytes", kUnlimited);
  domain.swap = (*stat)["total_swap"];
  read_lists(*stat, "total_", (*stat)["total_cache"], domain);
  domain.dirty = (*stat)["total_dirty"] + (*stat)["total_writeback"];
  domain.unitemised = unitemised_in(files, "memory.usage_in_bytes", total,
                                    pages_in(domain.lists) + domain.kernel, domain.limit);
  return {};
}

void read_settings_v1(const fs::path& folder, const HostSwap& host, DomainReading& domain) {
  if (const auto control = Counters::read(folder / "memory.oom_control")) {
    domain.kill_disabled = (*control)["oom_kill_disable"] != 0;
  }

  // memsw limits memory and swap together.
  const bool swaps = host.free > 0 && value_or(folder / "memory.swappiness", 1) != 0;
  domain.swap_limit = domain.swap + (swaps ? host.free : 0);
  if (domain.swap_limit > 0) {
    const int64_t both = value_or(folder / "memory.memsw.limit_in_bytes", kUnlimited);
    domain.swap_limit = std::clamp<int64_t>(both - domain.limit, 0, domain.swap_limit);
  }
}

// The least unused memory.swap.max of `cgroup` and its ancestors, and at most `room`.
int64_t swap_room_v2(const MemoryMount& mount, std::string cgroup, int64_t room) {
  for (; room > 0 && !cgroup.empty(); cgroup = parent_cgroup(cgroup)) {
    const auto folder = mount.folder_of(cgroup);
    if (!folder) break;
    room = std::min(room, value_or(*folder / "memory.swap.max", kUnlimited) -
                              value_or(*folder / "memory.swap.current", 0));
  }
  return std::max<int64_t>(room, 0);
}

Result<> read_use_v2(KeptFiles& files, DomainReading& domain) {
  domain.highest_charge = value_or(files, "memory.peak", 0);  // from Linux 5.19
  const int64_t total = value_or(files, "memory.current", 0);
  const auto read = Counters::read(files, "memory.stat", {"anon"});
  if (!read) return tl::unexpected(read.error());
  const Counters& stat = *read;
  domain.anon = stat["anon"];
  domain.shmem = stat["shmem"];
  // The "kernel" total came in 5.18; before it only the parts are there.
  const int64_t parts =
      stat["kernel_stack"] + stat["pagetables"] + stat["percpu"] + stat["slab_unreclaimable"];
  domain.kernel = std::max(stat["kernel"] - stat["slab_reclaimable"], parts) + stat["sock"];
  domain.dirty = stat["file_dirty"] + stat["file_writeback"];

  const int64_t slots = value_or(files, "memory.swap.current", 0);
  domain.swap = std::max<int64_t>(slots - stat["swapcached"], 0);
  read_lists(stat, "", stat["file"], domain);
  const int64_t itemised = pages_in(domain.lists) + domain.kernel + stat["slab_reclaimable"];
  domain.unitemised = unitemised_in(files, "memory.current", total, itemised, domain.limit);
  domain.swap_limit = slots;
  return {};
}

void read_settings_v2(const MemoryMount& mount, const fs::path& folder, const HostSwap& host,
                      DomainReading& domain) {
  const int64_t high = value_or(folder / "memory.high", kUnlimited);
  domain.high = high < domain.limit ? high : 0;
  const int64_t room =
      swap_room_v2(mount, parent_cgroup(domain.cgroup), host.usable ? host.free : 0);
  const int64_t slots = domain.swap_limit;
  if (room > 0) {
    domain.swap_limit =
        std::clamp(value_or(folder / "memory.swap.max", kUnlimited), slots, slots + room);
  }
}

const char* limit_file(const MemoryMount& mount) {
  return mount.v2 ? "memory.max" : "memory.limit_in_bytes";
}

// The host's own root has no memory.max.
int64_t hidden_limit(const MemoryMount& mount, int64_t known) {
  std::error_code ignored;
  if (mount.v2)
    return known > 0 && exists(mount.folder / "memory.max", ignored) ? known : kUnlimited;
  const int64_t limit = Counters::read(mount.folder / "memory.stat")
                            .value_or(Counters())["hierarchical_memory_limit"];
  return limit > 0 ? std::min(limit, kUnlimited) : kUnlimited;
}

}  // namespace

std::optional<CgroupLimit> nearest_limit(const MemoryMount& mount, std::string cgroup) {
  for (; !cgroup.empty(); cgroup = parent_cgroup(cgroup)) {
    const auto folder = mount.folder_of(cgroup);
    const int64_t limit = folder ? value_or(*folder / limit_file(mount), kUnlimited) : kUnlimited;
    if (limit < kUnlimited) return CgroupLimit{cgroup, limit};
  }
  return std::nullopt;
}

Result<std::optional<DomainReading>> read_cgroup(const MemoryMount& mount,
                                                 const std::string& cgroup, const HostSwap& host,
                                                 int64_t limit_above) {
  const auto folder = mount.folder_of(cgroup);
  struct stat node {};
  if (!folder || stat(folder->c_str(), &node) != 0) return std::nullopt;
  KeptFiles files(*folder / "", false);
  auto limit = read_value(files, limit_file(mount), kUnlimited);
  if (!limit) return tl::unexpected(limit.error());
  if (*limit == kUnlimited && cgroup == mount.root) limit = hidden_limit(mount, limit_above);
  if (*limit == kUnlimited) return std::nullopt;

  DomainReading domain;
  domain.cgroup = cgroup;
  domain.id = node.st_ino;
  domain.limit = *limit;
  const auto done = mount.v2 ? read_use_v2(files, domain) : read_use_v1(files, domain);
  if (!done && is_gone(done.error())) return std::nullopt;
  if (!done) return tl::unexpected(done.error());
  mount.v2 ? read_settings_v2(mount, *folder, host, domain)
           : read_settings_v1(*folder, host, domain);
  return domain;
}

std::optional<DomainSample> read_cgroup_use(const MemoryMount& mount, KeptFiles& files) {
  DomainReading domain;
  domain.limit = value_or(files, limit_file(mount), kUnlimited);
  if (!(mount.v2 ? read_use_v2(files, domain) : read_use_v1(files, domain))) return std::nullopt;
  return domain;
}

}  // namespace oomcast
