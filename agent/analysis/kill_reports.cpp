#include "agent/analysis/kill_reports.h"

#include <algorithm>

#include "agent/analysis/judge/advice.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

// The kernel kills a group one by one, from one thread, logging each victim as it goes.
constexpr int64_t kGroupKillGapNs = 2'000'000'000;
constexpr int64_t kMillisecond = 1'000'000;
constexpr size_t kMostProcessesInReport = 64;
constexpr size_t kMostMoments = 256;

std::string make_id(int64_t unix_ns, int32_t pid) {
  std::string time = format_rfc3339(unix_ns);
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  return time + "-" + std::to_string(pid);
}

// The latest points as they are, and the earlier ones thinned to fit.
std::vector<Moment> moments(DomainPoints points, double kill_t) {
  constexpr size_t kUnthinned = kMostMoments / 2;
  const size_t old = points.size() - std::min(points.size(), kUnthinned);
  const size_t stride = old / kUnthinned + 1;
  std::vector<Moment> history;
  double peak = 0;
  for (size_t i = 0; i < points.size(); ++i) {
    const DomainPoint& p = points[i];
    peak = std::max(peak, p.high);
    if (i < old && i % stride != 0) continue;
    history.push_back({kill_t - p.t, p.used, peak, p.capacity, p.parts, p.forecast});
    peak = 0;
  }
  return history;
}

void add_context(KillReport& report, double kill_t, const Domain& watched,
                 std::span<const ProcessState> processes) {
  const DomainSample& domain = watched.track().sample();
  report.domain =
      conclude(*watched.assessment(), JobVerdict::killed, static_cast<double>(domain.capacity()));
  report.domain->first = report.domain->forecast.kill.has_value();
  if (report.limit == 0) report.limit = domain.limit;
  if (const auto warned = watched.alarm_since()) report.warning_seconds = kill_t - *warned;
  report.history = moments(watched.track().points(), kill_t);

  std::vector<const ProcessState*> inside;
  for (const ProcessState& process : processes) {
    if (contains(domain, process.sample)) inside.push_back(&process);
  }
  std::ranges::stable_sort(inside, std::greater(), [](auto* p) { return p->sample.memory.rss(); });
  inside.resize(std::min(inside.size(), kMostProcessesInReport));
  for (const ProcessState* process : inside) report.processes.push_back(*process);
}

}  // namespace

void KillReporter::add(const Snapshot& snapshot, const KillEvent& kill, const ProcessState& victim,
                       const Domain* domain, std::span<const ProcessState> processes,
                       std::vector<KillReport>& reports) {
  // earlyoom ends one process at a time. The kubelet's runtime has a new one for each signal.
  const bool may_group =
      kill.group || (kill.killer != Killer::kernel && kill.killer != Killer::earlyoom);
  if (may_group && group_ && group_->report.killer == kill.killer &&
      (group_->trigger_tid == kill.trigger_tid || kill.killer == Killer::kubelet) &&
      std::abs(kill.time_ns - group_->latest_ns) < kGroupKillGapNs) {
    group_->latest_ns = kill.time_ns;
    group_->report.group = true;
    group_->report.victims.push_back(victim);
    if (reports.empty() || reports.back().id != group_->report.id) {
      reports.push_back(group_->report);
    } else {
      reports.back() = group_->report;
    }
    return;
  }

  KillReport& report = reports.emplace_back();
  report.unix_ns = snapshot.unix_ns - (snapshot.time_ns - kill.time_ns);
  // Reports are listed by id, whose time is in milliseconds. A kill in the same millisecond as the
  // one before takes the next, so that the two stay in order.
  const int64_t next_free_ns = (last_id_ns_ / kMillisecond + 1) * kMillisecond;
  const bool clock_set_back = next_free_ns - report.unix_ns > 1000 * kMillisecond;
  last_id_ns_ = clock_set_back ? report.unix_ns : std::max(report.unix_ns, next_free_ns);
  report.id = make_id(last_id_ns_, victim.sample.key.pid);
  report.kind = kill.domain;
  report.cgroup = kill.cgroup;
  report.limit = kill.limit;
  report.group = kill.group;
  report.trigger_pid = kill.trigger_pid;
  if (kill.victim_inferred)
    report.witness = kill.killer == Killer::kernel ? Witness::counter : Witness::threshold;
  report.killer = kill.killer;
  report.signal = kill.signal;
  report.sender = kill.sender;
  report.victims = {victim};
  if (domain != nullptr) add_context(report, to_seconds(kill.time_ns), *domain, processes);
  group_.reset();
  if (may_group) group_ = {kill.trigger_tid, kill.time_ns, report};
}

}  // namespace oomcast
