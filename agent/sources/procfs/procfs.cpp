#include "agent/sources/procfs/procfs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "agent/base/file.h"
#include "agent/base/system.h"
#include "agent/base/text.h"
#include "agent/sources/procfs/command_line.h"
#include "agent/sources/procfs/counters.h"
#include "agent/sources/procfs/environment.h"
#include "agent/sources/procfs/task_files.h"

namespace oomcast {

// NSpid lists a process's PID in each namespace, from that of the mount down to its own.
Result<> Procfs::check_own_namespace() const {
  const auto status = read_file(root_ / "self/status");
  if (!status) return fail(status.error().cause, "mount this PID namespace's procfs at /proc");
  if (!has_substring(field_of(*status, "NSpid"), "\t")) return {};
  return fail("/proc shows an outer PID namespace, where the same PIDs are other processes",
              "mount this namespace's own, as `unshare --pid --fork --mount-proc` does");
}

Result<> Procfs::read_frameworks(int32_t pid, ProcessFacts& facts) const {
  constexpr size_t kOverlap = 32;  // longer than any of the names
  const std::filesystem::path path = of(pid) / "maps";
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return fail_errno(path.string(), errno);
  // In pieces: a job that keeps many shared tensors has megabytes of mappings.
  for (std::string text; !facts.torch;) {
    const auto piece = read_all(fd.get(), size_t{64} << 10);
    if (!piece) return fail_in(path.string(), piece.error());
    if (piece->empty()) break;
    text = text.substr(text.size() - std::min(text.size(), kOverlap)) + *piece;
    facts.torch = has_substring(text, "/libtorch");
    for (const char* library : {"/jaxlib/", "/libtensorflow_framework", "/ray/_raylet."})
      facts.other_framework = facts.other_framework || has_substring(text, library);
  }
  return {};
}

bool Procfs::read_program(int32_t pid, ProcessFacts& facts, SlurmJob& job) const {
  const auto cmdline = read_file(of(pid) / "cmdline", size_t{64} << 10);
  if (!cmdline || cmdline->empty()) return false;
  Program program = parse_command_line(*cmdline);
  facts.command = program.command;
  facts.program = std::move(program.name);
  if (const auto text = read_file(of(pid) / "environ")) {
    const Environment environment(*text);
    apply_environment(environment, facts);
    job = slurm_job_in(environment);
  }
  return true;
}

std::optional<DomainSample> Procfs::read_shm(int32_t pid) const {
  const Fd root(open((of(pid) / "root").c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!root) return std::nullopt;
  // A link at /dev/shm must resolve inside the job's root, not the agent's.
  open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .mode = 0, .resolve = RESOLVE_IN_ROOT};
  Fd shm(static_cast<int>(syscall(SYS_openat2, root.get(), "dev/shm", &how, sizeof(how))));
  if (!shm && (errno == ENOSYS || errno == EPERM))  // an old kernel, or a seccomp filter
    shm = Fd(openat(root.get(), "dev/shm", O_PATH | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW));
  struct statfs space {};
  struct stat node {};
  if (!shm || fstatfs(shm.get(), &space) != 0 || fstat(shm.get(), &node) != 0 ||
      space.f_type != TMPFS_MAGIC || space.f_blocks == 0) {
    return std::nullopt;
  }
  DomainSample domain;
  domain.kind = DomainKind::shm;
  domain.id = node.st_dev;
  domain.limit = static_cast<int64_t>(space.f_blocks) * space.f_bsize;
  domain.shmem = static_cast<int64_t>(space.f_blocks - space.f_bfree) * space.f_bsize;
  return domain;
}

Result<DomainReading> read_meminfo(KeptFiles& proc) {
  const auto meminfo = Counters::read(proc, "meminfo", {"MemTotal", "MemAvailable"});
  if (!meminfo) return tl::unexpected(meminfo.error());
  const Counters& m = *meminfo;
  DomainReading host;
  host.kind = DomainKind::host;
  host.limit = m["MemTotal"];
  host.anon = m["AnonPages"];
  host.shmem = m["Shmem"];
  host.page_cache = m["Active(file)"] + m["Inactive(file)"];
  host.lists = {.anon = host.anon,
                .files = m["Cached"] + m["Buffers"] - host.shmem,
                .shmem = host.shmem,
                .swap_cached = m["SwapCached"],
                .on_anon_lists = m["Active(anon)"] + m["Inactive(anon)"],
                .on_file_lists = host.page_cache,
                .unevictable = m["Unevictable"]};
  // All else that is not available: slab, page tables, drivers, locked pages and reserves.
  const int64_t available = m["MemAvailable"] - host.lists.once_freed();
  host.kernel = std::max<int64_t>(host.limit - available - host.anon - host.shmem, 0);
  host.active_cache = m["Active(file)"];
  host.swap = std::max<int64_t>(m["SwapTotal"] - m["SwapFree"] - m["SwapCached"], 0);
  host.swap_limit = m["SwapTotal"];
  host.dirty = m["Dirty"] + m["Writeback"];
  return host;
}

Result<DomainReading> Procfs::read_host() const {
  KeptFiles files(root_ / "", false);
  auto host = read_meminfo(files);
  if (!host) return host;
  const Counters vmstat = Counters::read(root_ / "vmstat").value_or(Counters());
  host->refaulted = vmstat.refaults() * page_size();
  host->huge_page_faults = vmstat["thp_fault_alloc"];
  return host;
}

void leave_out_unmapped(const PageLists& lists, DomainSample& host) {
  const int64_t unmapped = std::min(lists.unmapped(), host.kernel);
  host.kernel -= unmapped;
  host.page_cache += unmapped;
  if (host.killer != Killer::kernel) host.killer_margin += unmapped;
}

std::optional<int64_t> Procfs::swappiness() const {
  return parse_number<int64_t>(trim(read_or_empty(root_ / "sys/vm/swappiness")));
}

std::string Procfs::boot_id() const {
  return std::string(trim(read_or_empty(root_ / "sys/kernel/random/boot_id")));
}

int64_t Procfs::oom_kills() const {
  return Counters::read(root_ / "vmstat").value_or(Counters())["oom_kill"];
}

int64_t Procfs::own_rss() const {
  return parse_status(read_or_empty(root_ / "self/status")).memory.value_or(ProcessMemory{}).rss();
}

bool Procfs::catches(int32_t pid, int signal) const {
  return parse_status(read_or_empty(of(pid) / "status")).catches(signal);
}

}  // namespace oomcast
