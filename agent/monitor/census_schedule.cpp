#include "agent/monitor/census_schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "agent/base/system.h"
#include "agent/base/units.h"
#include "agent/sources/cgroupfs/own_cgroup.h"

namespace oomcast {
namespace {

constexpr size_t kMostFollowed = 3;
constexpr double kMostSavedSeconds = 1;
// The budget starts with this, and no search is paid from it. It covers the first counts of a job
// that would be killed before it had earned them.
constexpr double kReserveSeconds = 0.25;
// Start-up can use that up, so the search for the holder behind a foreseen kill may overdraw it.
constexpr double kOverdraftSeconds = 0.5;
// One that is farther off than this can wait for the budget.
constexpr double kNearSeconds = 900;
constexpr int kMostTries = 20;
constexpr double kLongestGap = 60;
constexpr double kLeastGrowth = kMiB;
constexpr double kFirstCost = 0.005;
constexpr int64_t kRetryNs = 60'000'000'000;

int64_t bytes_of(const ProcessSample& process) {
  return process.memory.anon + process.memory.swap + process.memory.shmem;
}

struct Suspicion {
  double rate = 0;
  bool is_culprit = false;  // of a forecast kill
};

// Workers take turns at being the culprit, and only one of them is followed.
bool stands_for_culprit(const Identity& identity, const DomainState& domain) {
  const auto& culprit = domain.diagnosis.culprit;
  return domain.forecast.kill && culprit && is_alike(culprit->identity, identity);
}

bool lacks_holder(const DomainState& domain) {
  const auto& holders = domain.diagnosis.holders;
  return holders.empty() || holders[0].is_vague();
}

// RSS misses copied pages and batches that are kept unread, so the diagnoses are asked too.
std::map<int32_t, Suspicion> suspects_of(const NodeState& state) {
  std::map<int32_t, Suspicion> suspects;
  for (const DomainState& domain : state.domains) {
    const Diagnosis& diagnosis = domain.diagnosis;
    const double window = std::max(diagnosis.window_seconds, 1.0);
    for (const auto& [process, bytes] : diagnosis.top_growers)
      suspects[process.pid].rate = std::max(suspects[process.pid].rate, bytes / window);
    if (!diagnosis.culprit || !domain.forecast.kill) continue;
    Suspicion& culprit = suspects[diagnosis.culprit->pid];
    culprit.is_culprit = true;
    if (diagnosis.cause == Cause::shared_memory || diagnosis.cause == Cause::process_count)
      culprit.rate = std::max(culprit.rate, domain.forecast.bytes_per_second);
  }
  return suspects;
}

bool is_starting(const ProcessSample& process, const NodeState& state) {
  return std::ranges::any_of(state.domains, [&](const DomainState& domain) {
    return domain.sample.kind == DomainKind::cgroup && domain.forecast.shape == Shape::startup &&
           contains(domain.sample, process);
  });
}

}  // namespace

CensusSchedule::CensusSchedule(CensusOptions options)
    : options_(std::move(options)),
      own_cgroup_(own_cgroup()),
      budget_(options_.at_once ? kMostSavedSeconds : kReserveSeconds) {}

void CensusSchedule::attach_to(Monitor& monitor) {
  monitor.add_decorator([this](Snapshot& snapshot) { add_to(snapshot); });
  monitor.add_sink([this](const NodeState& state) { consider(state); });
}

void CensusSchedule::wait() const {
  if (running_.valid()) running_.wait();
}

void CensusSchedule::add_to(Snapshot& snapshot) {
  for (const Census& at_exec : snapshot.censuses) {
    const auto is_replaced = [&](const auto& entry) { return entry.first.pid == at_exec.pid; };
    std::erase_if(followed_, is_replaced);
    std::erase_if(unreadable_, is_replaced);
  }
  if (!running_.valid() || running_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return;
  Taken taken = running_.get();
  taken.searched ? search_debt_ += taken.cost : budget_ -= taken.cost;
  const auto followed = followed_.find(taken.key);
  if (followed == followed_.end()) return;  // the census may be of the program before an exec
  // The heap of a process that was dying may have been read in part only.
  if (std::ranges::none_of(snapshot.processes, [&](const ProcessSample& process) {
        return process.key == taken.key && !process.end_ns;
      }))
    return;
  if (!taken.census && followed->second.last_ns > followed->second.first_ns) {
    // Its heap has gone. Without the probes or address randomisation, only this shows an exec.
    snapshot.censuses.push_back({.pid = taken.key.pid, .time_ns = snapshot.time_ns});
    followed_.erase(followed);
  } else if (!taken.census || !taken.census->problem.empty()) {
    followed_.erase(followed);
    unreadable_[taken.key] = snapshot.time_ns + kRetryNs;
  } else if (!taken.searched) {
    followed->second.cost = taken.cost;
  }
  // A search counts other objects than the censuses around it, so it lists nothing itself.
  if (taken.census && !taken.searched) snapshot.censuses.push_back(std::move(*taken.census));
}

// A job whose holder stays hidden, or that is killed again and again, must not keep others waiting.
CensusNeed CensusSchedule::need_of(const ProcessState& process, double rate,
                                   const NodeState& state) const {
  using enum CensusNeed::Level;
  const auto job = state.workloads.find(process.identity.workload);
  CensusNeed need{.seconds = INFINITY,
                  .rate = rate,
                  .repeats = job != state.workloads.end() && job->second.kills_in_a_row > 1};
  const auto tries = tries_.find(process.sample.key);
  const bool has_had_turn = need.repeats || (tries != tries_.end() && tries->second >= kMostTries);
  for (const DomainState& domain : state.domains) {
    if (!lacks_holder(domain)) {
      need.is_explained |= domain.diagnosis.holders[0].process.pid == process.sample.key.pid;
    } else if (stands_for_culprit(process.identity, domain)) {
      need.level = has_had_turn ? foreseen : wanted;
      need.seconds = std::min(need.seconds, domain.forecast.kill->seconds);
    }
  }
  return need;
}

// Processes of one job and role run the same code, so one stands for all, unless another grows much
// faster. Among jobs, the nearest kill with no known holder comes first.
void CensusSchedule::follow(const ProcessState& process, const CensusNeed& need) {
  // It has yielded its place. The first census of a new series would forget its holder.
  if (need.is_explained) return;
  auto rival = std::ranges::find_if(followed_, [&](const auto& entry) {
    return is_alike(entry.second.identity, process.identity);
  });
  if (rival != followed_.end() && need.rate < 2 * rival->second.need.rate) return;
  if (rival == followed_.end() && followed_.size() == kMostFollowed) {
    const auto rank = [](const auto& entry) {
      const CensusNeed& its = entry.second.need;
      return its.is_explained ? std::pair(CensusNeed::Level::grows, 0.0)
                              : std::pair(its.level, its.weight());
    };
    rival = std::ranges::min_element(followed_, {}, rank);
    if (std::pair(need.level, need.weight() / 2) < rank(*rival) ||
        (need.repeats && !rival->second.need.is_explained))
      return;
  }
  if (rival != followed_.end()) followed_.erase(rival);
  followed_[process.sample.key] = {
      .taker = std::make_shared<CensusTaker>(process.sample.key.pid, options_.open_memory),
      .identity = process.identity,
      .need = need,
      .cost = kFirstCost};
}

// A quarter of what is left under the limits that this process shares with a job, and nothing in
// the last seconds before a kill. The range of a new estimate is too wide to go by: its start can
// stay that near for most of a short job's life.
int64_t CensusSchedule::allowed_bytes(const NodeState& state) const {
  constexpr double kLastSeconds = 2;
  int64_t allowed = kMostCensusBytes;
  for (const DomainState& domain : state.domains) {
    const DomainSample& sample = domain.sample;
    if (!sample.is().memory || sample.advisory || !contains(sample, {.cgroup = own_cgroup_}))
      continue;
    const auto& kill = domain.forecast.kill;
    if (domain.thrashing || (kill && kill->seconds < kLastSeconds)) return 0;
    allowed = std::min(allowed, sample.headroom() / 4);
  }
  return allowed;
}

void CensusSchedule::consider(const NodeState& state) {
  const double earned =
      now_ns_ == 0 ? 0 : to_seconds(state.time_ns - now_ns_) * options_.processor_share;
  // A search is paid off with half of the budget, so that ordinary censuses go on meanwhile.
  const double paid = std::min(std::max(earned / 2, budget_ - kReserveSeconds), search_debt_);
  search_debt_ -= paid;
  budget_ = std::min(budget_ + earned - paid, kMostSavedSeconds);
  now_ns_ = state.time_ns;
  if (running_.valid()) return;
  std::erase_if(unreadable_, [&](const auto& entry) { return entry.second < now_ns_; });
  const auto has_ended = [&](const auto& entry) {
    return std::ranges::none_of(state.processes,
                                [&](auto& process) { return process.sample.key == entry.first; });
  };
  std::erase_if(followed_, has_ended);
  std::erase_if(tries_, has_ended);

  const auto suspects = suspects_of(state);
  std::map<ProcessKey, std::pair<const ProcessSample*, Suspicion>> growing;
  for (const ProcessState& process : state.processes) {
    const ProcessKey& key = process.sample.key;
    Suspicion suspicion = suspects.contains(key.pid) ? suspects.at(key.pid) : Suspicion();
    suspicion.rate = std::max(suspicion.rate, process.rss_trend.value_or(Trend{}).bytes_per_second);
    const auto known = followed_.find(key);
    // The rate decays slowly, so that growth in steps keeps its process followed between them.
    if (known != followed_.end()) {
      const double rate = std::max(suspicion.rate, 0.9 * known->second.need.rate);
      known->second.need = need_of(process, rate, state);
    }
    if (suspicion.rate * to_seconds(now_ns_ - key.start_ns) < 2 * kLeastGrowth ||
        unreadable_.contains(key) || !options_.wanted(process) ||
        (!options_.at_once && is_starting(process.sample, state)))
      continue;
    if (known == followed_.end()) follow(process, need_of(process, suspicion.rate, state));
    growing[key] = {&process.sample, suspicion};
  }

  const ProcessSample* next = nullptr;
  std::pair<CensusNeed::Level, double> highest;
  for (const auto& [key, followed] : followed_) {
    if (!growing.contains(key)) continue;
    const auto& [process, suspicion] = growing.at(key);
    const double waited = to_seconds(now_ns_ - std::max(followed.last_ns, key.start_ns));
    const double gap =
        std::max(options_.shortest_gap,
                 std::min(to_seconds(followed.last_ns - followed.first_ns) / 8, kLongestGap));
    const bool has_grown =
        static_cast<double>(bytes_of(*process) - followed.bytes_then) >= kLeastGrowth;
    const std::pair priority(followed.need.level,
                             followed.need.weight() * waited * (suspicion.is_culprit ? 4 : 1));
    if (waited < gap || !(has_grown || suspicion.is_culprit) || priority <= highest) continue;
    highest = priority;
    next = process;
  }
  if (next != nullptr) start(*next, allowed_bytes(state));
}

void CensusSchedule::start(const ProcessSample& process, int64_t allowed) {
  Followed& followed = followed_.at(process.key);
  const bool searches = followed.taker->will_search() && search_debt_ == 0;
  const bool borrows =
      followed.need.level != CensusNeed::Level::grows && followed.need.seconds < kNearSeconds;
  const double needed = borrows ? -kOverdraftSeconds : std::min(followed.cost, kMostSavedSeconds);
  if (budget_ < needed || allowed < kLeastCensusBytes) return;
  if (followed.first_ns == 0) followed.first_ns = now_ns_;
  if (followed.need.level == CensusNeed::Level::wanted) ++tries_[process.key];
  followed.last_ns = now_ns_;
  followed.bytes_then = bytes_of(process);
  const auto take = [=, taker = followed.taker, key = process.key, bytes = followed.bytes_then] {
    const int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    auto census = taker->take(monotonic_ns(), bytes, allowed, searches);
    const double cost = to_seconds(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began);
    log::debug(fmt::format("{} of pid {} took {:.1f} ms", searches ? "a search" : "a census",
                           key.pid, cost * 1000));
    return Taken{key, std::move(census), cost, searches};
  };
  try {
    running_ = std::async(std::launch::async, take);
  } catch (
      const std::system_error&) {  // a job at its limit of threads; the next sample tries again
    log::debug("no thread can be started for a census");
  }
}

}  // namespace oomcast
