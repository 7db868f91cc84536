#include "agent/sources/new_processes.h"

#include <algorithm>

#include "agent/base/system.h"
#include "agent/base/text.h"

namespace oomcast {
namespace {

constexpr int64_t kStartingNs = 10'000'000'000;  // of a watched process
constexpr int64_t kYoungNs = 60'000'000'000;     // of one that may yet import a framework
constexpr size_t kMostFollowed = 32;             // beyond that, a sample is cheaper

// No process becomes a job by its framework or its place while it is smaller than this.
bool has_grown_into_a_job(KeptFiles& proc, int32_t pid, int64_t anon_before) {
  constexpr int64_t kSmallestJob = int64_t{8} << 20;
  constexpr int64_t kLeastGrowth = int64_t{1} << 20;
  const std::string statm = proc.read(std::to_string(pid) + "/statm").value_or("");
  const auto pages = split(statm, ' ');  // all, resident, resident but not anonymous
  if (pages.size() < 3) return false;
  const int64_t anon = page_size() * (parse_number<int64_t>(pages[1]).value_or(0) -
                                      parse_number<int64_t>(pages[2]).value_or(0));
  return anon >= kSmallestJob && (anon_before < kSmallestJob || anon - anon_before >= kLeastGrowth);
}

}  // namespace

void NewProcesses::note(const KernelReading& reading, const WatchList& watch_list, int64_t now_ns) {
  unwatched_.clear();
  proc_ = KeptFiles("/proc/");
  for (const TaskReading& task : reading.table) {
    const ProcessKey& key = task.sample.key;
    if (now_ns - key.start_ns > kYoungNs) continue;
    if (watch_list.is_watched(key)) {
      last_watched_start_ns_ = std::max(last_watched_start_ns_, key.start_ns);
    } else if (key.pid != getpid()) {
      unwatched_[key.pid] = task.sample.memory.anon;
    }
  }
}

bool NewProcesses::need_sample(std::span<const TaskReading> events, WatchList& watch_list,
                               int64_t now_ns) {
  if (now_ns - last_watched_start_ns_ < kStartingNs) return true;
  const auto& match = watch_list.options().match;
  auto followed = unwatched_;
  for (const TaskReading& event : events) {
    const ProcessSample& process = event.sample;
    if (watch_list.is_watched(process.key) || watch_list.is_watched(process.parent) ||
        (match && std::regex_search(process.facts.comm, *match)))
      return true;
    followed.try_emplace(process.key.pid, 0);
    if (process.end_ns) followed.erase(process.key.pid);
  }
  KeptFiles of_newest("/proc/", false);  // keeping these open would have no bound
  return followed.size() > kMostFollowed || std::ranges::any_of(followed, [&](const auto& entry) {
           return has_grown_into_a_job(unwatched_.contains(entry.first) ? proc_ : of_newest,
                                       entry.first, entry.second);
         });
}

}  // namespace oomcast
