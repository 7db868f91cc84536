#include "agent/sources/procfs/task_files.h"

#include <algorithm>
#include <charconv>
#include <csignal>

#include "agent/base/file.h"
#include "agent/base/text.h"

namespace oomcast {
namespace {

std::optional<int64_t> bytes(std::string_view text, std::string_view name) {
  constexpr int64_t kLargest = int64_t{1} << 48;  // so that sums cannot overflow
  const std::string_view value = field_of(text, name);
  const auto kilobytes = parse_number<int64_t>(value.substr(0, value.find(' ')));
  if (!kilobytes) return std::nullopt;
  return std::clamp<int64_t>(*kilobytes, 0, kLargest) * 1024;
}

}  // namespace

std::string proc_text(int32_t pid, const char* file) {
  return read_or_empty("/proc/" + std::to_string(pid) + "/" + file);
}

std::string_view field_of(std::string_view text, std::string_view name) {
  const size_t start = text.find("\n" + std::string(name) + ":");
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + name.size() + 2);
  return trim(text.substr(0, text.find('\n')));
}

std::optional<TaskStat> parse_stat(std::string_view text) {
  constexpr int64_t kExiting = 0x4;
  constexpr int64_t kForkNoExec = 0x40;
  constexpr int64_t kKernelThread = 0x200000;
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');  // the name may hold anything
  if (close == std::string_view::npos || open > close) return std::nullopt;
  const auto words = split(trim(text.substr(close + 1)), ' ');
  if (words.size() < 26) return std::nullopt;
  // Numbered as in proc_pid_stat(5).
  const auto at = [&](size_t n) { return parse_number<int64_t>(words[n - 3]).value_or(0); };
  return TaskStat{.comm = std::string(text.substr(open + 1, close - open - 1)),
                  .state = words[0][0],
                  .parent_pid = static_cast<int32_t>(at(4)),
                  .kernel_thread = (at(9) & kKernelThread) != 0,
                  .forked = (at(9) & kForkNoExec) != 0,
                  .exiting = (at(9) & kExiting) != 0,
                  .minor_faults = at(10),
                  .major_faults = at(12),
                  .threads = static_cast<int32_t>(at(20)),
                  .start_ticks = at(22),
                  .rss_pages = at(24),
                  .image = static_cast<uint64_t>(at(27)) * 31 + static_cast<uint64_t>(at(28))};
}

TaskStatus parse_status(std::string_view text) {
  const auto of = [&](std::string_view name) { return bytes(text, name).value_or(0); };
  TaskStatus status{.code_bytes = of("VmExe") + of("VmLib")};
  if (const auto anon = bytes(text, "RssAnon")) {
    status.memory = {.anon = *anon,
                     .file = of("RssFile"),
                     .shmem = of("RssShmem"),
                     .swap = of("VmSwap"),
                     .page_tables = of("VmPTE"),
                     .max_rss = of("VmHWM")};
  } else if (const int64_t rss = of("VmRSS"); rss > 0) {
    // gVisor does not divide RSS into kinds, and gives only the size of all mappings.
    status.memory = {.anon = rss, .max_rss = std::max(rss, of("VmHWM"))};
    if (status.code_bytes == 0) status.code_bytes = of("VmSize");
  }
  const std::string_view uids = field_of(text, "Uid");
  status.uid = parse_number<uint32_t>(uids.substr(0, uids.find('\t')));
  const std::string_view mask = field_of(text, "SigCgt");
  std::from_chars(mask.data(), mask.data() + mask.size(), status.caught, 16);
  const std::string_view pending_mask = field_of(text, "ShdPnd");
  uint64_t pending = 0;
  std::from_chars(pending_mask.data(), pending_mask.data() + pending_mask.size(), pending, 16);
  status.killed = (pending >> (SIGKILL - 1) & 1) != 0;
  return status;
}

std::string parse_memory_cgroup(std::string_view text) {
  std::string_view unified;
  for (const std::string_view line : split(text, '\n')) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const auto controllers = split(line.substr(first + 1, second - first - 1), ',');
    if (std::ranges::find(controllers, "memory") != controllers.end())
      return std::string(line.substr(second + 1));
    if (line.starts_with("0::")) unified = line.substr(second + 1);
  }
  return std::string(unified.empty() ? "/" : unified);
}

std::optional<AnonPages> parse_anon_pages(std::string_view text) {
  const auto all = bytes(text, "Anonymous");
  if (!all) return std::nullopt;
  const int64_t free = std::min(bytes(text, "LazyFree").value_or(0), *all);
  return AnonPages{*all, free, std::min(free, bytes(text, "Private_Clean").value_or(0))};
}

std::optional<int64_t> parse_shared_anon(std::string_view text, int64_t rss_shmem) {
  const auto anon = parse_anon_pages(text);
  const auto dirty = bytes(text, "Private_Dirty");
  if (!anon || !dirty) return std::nullopt;
  // Shared memory that only this process maps is private and dirty too. At least this much is:
  const int64_t own_shmem =
      std::max<int64_t>(2 * bytes(text, "Pss_Shmem").value_or(0) - rss_shmem, 0);
  return std::clamp<int64_t>(anon->all - anon->own_free - (*dirty - own_shmem), 0, anon->all);
}

}  // namespace oomcast
