#include "agent/sources/python/heap/census_taker.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>

#include "agent/base/text.h"
#include "agent/sources/procfs/address_space.h"
#include "agent/sources/procfs/environment.h"
#include "agent/sources/procfs/task_files.h"
#include "agent/sources/python/heap/process_census.h"
#include "agent/sources/python/interpreter.h"

namespace oomcast {
namespace {

constexpr size_t kLargestMapsForCensus = size_t{8} << 20;
constexpr int64_t kFixedBytes = int64_t{6} << 20;  // the cached pages and the types

// glibc reads them once, from the environment with which the program began.
std::vector<std::string> malloc_settings_of(int32_t pid) {
  const std::string text = proc_text(pid, "environ");
  const Environment environment(text);
  std::vector<std::string> names;
  for (const auto& [variable, tunable] :
       {std::pair(kMmapThreshold, "mmap_threshold"), std::pair(kArenaMax, "arena_max")}) {
    if (!environment.text(variable).empty() ||
        has_substring(environment.text("GLIBC_TUNABLES"), fmt::format("glibc.malloc.{}=", tunable)))
      names.emplace_back(variable);
  }
  return names;
}

}  // namespace

struct CensusTaker::State {
  Fd memory;
  heap::ProcessCensus census;
  std::vector<std::string> malloc_settings;
};

Fd open_process_memory(int32_t pid) {
  return Fd(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC));
}

std::string memory_refusal() {
  const int scope =
      parse_number<int>(trim(read_or_empty("/proc/sys/kernel/yama/ptrace_scope"))).value_or(0);
  if (scope == 0) return "the kernel does not let oomcast read its memory; run oomcast as root";
  return fmt::format("kernel.yama.ptrace_scope is {}, so {}", scope,
                     scope == 1   ? "only an ancestor may read its memory; use sudo, have root run "
                                    "`sysctl kernel.yama.ptrace_scope=0`, or start the job with "
                                    "`oomcast run`"
                     : scope == 2 ? "only root may read its memory; use sudo"
                                  : "no process may read its memory until the node is booted with "
                                    "a lower value");
}

heap::MemoryAccess access_to(int32_t pid, const Fd& memory) {
  return {heap::parse_regions(
              read_file(fmt::format("/proc/{}/maps", pid), kLargestMapsForCensus).value_or("")),
          [&memory](heap::Address address, std::span<char> page) {
            return pread(memory.get(), page.data(), page.size(), static_cast<off_t>(address)) ==
                   std::ssize(page);
          },
          [pages = std::make_shared<AddressSpace>(pid)](heap::Address block) {
            return pages->present_parts(static_cast<int64_t>(block), heap::kPageBytes);
          }};
}

CensusTaker::CensusTaker(int32_t pid, MemoryOpener open_memory)
    : pid_(pid), open_memory_(std::move(open_memory)) {}

CensusTaker::~CensusTaker() = default;

bool CensusTaker::will_search() const {
  return state_ && state_->census.will_search();
}

std::optional<Census> CensusTaker::take(int64_t time_ns, int64_t process_bytes,
                                        int64_t allowed_bytes, bool may_search) {
  const auto unreadable = [&](std::string problem) {
    return Census{.pid = pid_, .time_ns = time_ns, .problem = std::move(problem)};
  };
  if (!state_) {
    const auto found = InterpreterFinder().find(pid_);
    if (!found) return unreadable("it runs " + found.error().line());
    const std::optional<bl_target>& interpreter = *found;
    if (!interpreter) return std::nullopt;
    Fd memory = open_memory_(pid_);
    if (!memory && errno != EACCES && errno != EPERM) return std::nullopt;
    if (!memory) return unreadable(memory_refusal());
    state_ = std::make_unique<State>(
        State{std::move(memory), heap::ProcessCensus(*interpreter), malloc_settings_of(pid_)});
  }
  const auto nodes = static_cast<size_t>(std::max(allowed_bytes, kLeastCensusBytes) - kFixedBytes) /
                     heap::kBytesPerNode;
  auto census = state_->census.take(access_to(pid_, state_->memory), time_ns, process_bytes,
                                    std::min(nodes, heap::kMostNodes), may_search);
  malloc_trim(0);
  if (census)
    std::tie(census->pid, census->malloc_settings) = std::tie(pid_, state_->malloc_settings);
  if (!census) state_.reset();  // after an exec, the process has another address space
  return census;
}

}  // namespace oomcast
