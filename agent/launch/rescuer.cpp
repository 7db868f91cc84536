#include "agent/launch/rescuer.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/analysis/rescue/restart.h"
#include "agent/analysis/rescue/urgency.h"
#include "agent/base/system.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

constexpr double kLongestStallSeconds = 30;
constexpr int kSamplesToAppear = 5;  // for a worker that the job has reported

std::optional<int64_t> room_in(const NodeState& state) {
  std::optional<int64_t> room;
  for (const DomainState& domain : state.domains) {
    const DomainSample& sample = domain.sample;
    if (sample.is().memory && !sample.advisory)
      room = std::min(room.value_or(sample.headroom()), sample.headroom());
  }
  return room;
}

}  // namespace

Rescuer::Rescuer(int status_fd, std::chrono::nanoseconds interval, const SaveOptions& save,
                 std::optional<int> most_restarts)
    : file_(status_fd),
      interval_(to_seconds(interval.count())),
      most_restarts_(most_restarts),
      began_(to_seconds(monotonic_ns())),
      saves_(interval_, to_seconds(save.before.count())),
      trigger_(save),
      workers_(interval_) {}

void Rescuer::note(Rescue report) {
  if (report.kind == Rescue::Kind::restart) {
    if (report.state == Rescue::State::unanswered) {
      exit_after_save_ = report.seconds;
      return;
    }
    // A launcher has started its ranks again by itself.
    if (const auto exit = std::exchange(exit_after_save_, std::nullopt);
        exit && report.state == Rescue::State::done)
      note({Rescue::Kind::restart, Rescue::State::told, *exit});
    // Every training reports its start, which is a restart only after a stop.
    if (report.state == Rescue::State::done && !has_stopped() && restart_ != Rescue::State::begun)
      return;
    restart_ = report.state;
  }
  saves_.note(report);
  workers_.note(report);
  unsampled_.push_back(std::move(report));
}

void Rescuer::note_now(Rescue::Kind kind, Rescue::State state, std::string detail) {
  note({kind, state, to_seconds(monotonic_ns()) - began_, {}, "", std::move(detail)});
}

void Rescuer::read_reports() {
  auto [rescues, workers] = file_.read();
  for (const int32_t pid : workers) replaceable_[pid] = 0;
  for (Rescue& report : rescues) {
    report.seconds = std::max(report.seconds - began_, 0.0);
    note(std::move(report));
  }
}

void Rescuer::add_to(Snapshot& snapshot) {
  read_reports();
  snapshot.rescues = std::exchange(unsampled_, {});
}

// The other tasks of a Slurm step run the same program, and each has its own workers replaced.
std::vector<const ProcessState*> Rescuer::replaceable_workers(const NodeState& state,
                                                              const StepShare& step) {
  std::vector<const ProcessState*> workers;
  for (const ProcessState& process : state.processes) {
    const auto own = replaceable_.find(process.sample.key.pid);
    if (own != replaceable_.end()) own->second = 0;
    if (own != replaceable_.end() || (!replaceable_.empty() && !step.is_own(process.sample) &&
                                      process.identity.role == Role::worker))
      workers.push_back(&process);
  }
  for (auto& [pid, missing] : replaceable_) ++missing;
  std::erase_if(replaceable_, [](const auto& entry) { return entry.second > kSamplesToAppear; });
  return workers;
}

void Rescuer::consider(const NodeState& state, const StepShare& step) {
  if (state.domains.empty()) return;
  const double time = to_seconds(state.time_ns);
  const std::vector<ProcessState> own = step.own_among(state.processes);
  if (most_restarts_) ranks_.follow(own);
  const DomainState nearest = nearest_limit(state);
  const auto decision =
      workers_.judge(time - began_, state, nearest, replaceable_workers(state, step));
  replaces_workers_ = decision.prevents_kill;
  if (decision.asks) {
    workers_outdated_at_ = time;
    note_now(Rescue::Kind::workers, Rescue::State::unanswered);
  }
  const bool has_failed = !decision.failure.empty();
  if (has_failed) note_now(Rescue::Kind::workers, Rescue::State::failed, decision.failure);

  const DomainState to_save_for =
      replaces_workers_ || has_stopped() ? DomainState{nearest.sample} : nearest;
  if (file_.exists() && saves_.judge(time - began_, to_save_for, has_failed))
    note_now(Rescue::Kind::save, Rescue::State::unanswered);
  file_.write({.domain = nearest,
               .save_requests = saves_.requests(),
               .room = room_in(state),
               .expires = time + 3 * interval_ + kLongestStallSeconds,
               .is_last_save = saves_.is_last(),
               .replaces_workers = replaces_workers_,
               .workers_outdated_at = workers_outdated_at_});
  for (std::string& how :
       trigger_.consider(state.time_ns, to_save_for, has_failed, own, step.speaks()))
    note_now(Rescue::Kind::save, Rescue::State::told, std::move(how));
}

bool Rescuer::has_stopped_for_restart(const Ending& ending) {
  read_reports();
  if (ending.status == 0 || (ending.interrupted && ending.status != kRestartStatus)) return false;
  if (!has_stopped() && most_restarts_ &&
      (ending.status == kRestartStatus || (exit_after_save_ && ending.signal == 0) ||
       ranks_.any_exited_with(kRestartStatus)))
    note_now(Rescue::Kind::restart, Rescue::State::told);
  return has_stopped();
}

bool Rescuer::agrees_to_restart(const Ending& ending, const Rescues& so_far) {
  if (most_restarts_.value_or(0) == 0) return false;  // that is left to whoever started `run`
  std::string problem = lack_of_progress(so_far);
  if (!problem.empty()) problem = "the last run made no progress: " + problem;
  if (restarts_ == most_restarts_) problem = fmt::format("--restart {} is used up", restarts_);
  if (ending.interrupted) problem = "the job was told to end";
  if (problem.empty()) return true;
  note_restart(std::move(problem));
  return false;
}

void Rescuer::note_restart(std::string problem) {
  const auto state = problem.empty() ? Rescue::State::begun : Rescue::State::failed;
  read_reports();  // those of processes that have outlived the command
  ++restarts_;
  ranks_ = {};
  note_now(Rescue::Kind::restart, state, std::move(problem));
}

}  // namespace oomcast
