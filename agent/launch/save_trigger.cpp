#include "agent/launch/save_trigger.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "agent/analysis/rescue/urgency.h"
#include "agent/base/log.h"
#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/sources/procfs/procfs.h"
#include "exporters/text/names.h"

namespace oomcast {
namespace {

// The trainers; of a command that has no trainer, its top process.
std::vector<const ProcessState*> targets_in(const std::vector<ProcessState>& processes) {
  std::vector<const ProcessState*> targets;
  for (const ProcessState& process : processes) {
    if (process.identity.role == Role::trainer) targets.push_back(&process);
  }
  if (targets.empty() && !processes.empty() && processes.front().identity.role == Role::other)
    targets.push_back(processes.data());
  return targets;
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool spans_nodes() {
  return parse_number<int32_t>(variable("SLURM_STEP_NUM_NODES")) > 1;
}

// The watcher blocks every signal, so the request waits until it is taken.
bool take_save_request() {
  sigset_t request;
  sigemptyset(&request);
  sigaddset(&request, kSaveRequestSignal);
  const timespec no_wait{};
  return sigtimedwait(&request, nullptr, &no_wait) > 0;
}

// The child has no signal blocked. It writes to standard error, since only the job writes to
// standard output.
pid_t fork_child() {
  const pid_t child = fork();
  if (child != 0) return child;
  dup2(STDERR_FILENO, STDOUT_FILENO);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  return 0;
}

}  // namespace

void SaveTrigger::reap_children() {
  int status = 0;
  // __WNOTHREAD leaves the children of other threads to them.
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | __WNOTHREAD)) > 0;) {
    if (pid == scancel_ && status != 0) {
      log::warning(
          "scancel failed, so the step's other nodes were not told to save, and a save that waits "
          "for every rank will hang");
    }
  }
}

std::vector<std::string> SaveTrigger::consider(int64_t time_ns, const DomainState& limit,
                                               bool at_once, const std::vector<ProcessState>& own,
                                               bool tells_step) {
  constexpr int64_t kStandsNs = 60'000'000'000;
  reap_children();
  if (options_.signal == 0 && options_.command.empty()) return {};
  const bool alarm = limit.forecast.alarm || at_once;
  if (!alarm && request_ && time_ns > request_->stands_until_ns) request_.reset();
  const auto targets = targets_in(own);
  if (options_.signal != 0 && take_save_request()) {
    if (!request_) request_ = Request{.stands_until_ns = time_ns + kStandsNs};
    send_signals(targets, "another task of the step asks for it", *request_);
  }
  const double seconds = at_once ? 0 : earliest_kill(limit);
  if (!alarm || seconds > to_seconds(options_.before.count()) || targets.empty())
    return std::exchange(told_, {});
  const bool first_to_ask = !request_;
  Request& request = request_ ? *request_ : request_.emplace(Request{});
  if (!std::exchange(request.acted, true) && !options_.command.empty())
    start_command(targets, limit, seconds);
  if (options_.signal == 0) return std::exchange(told_, {});
  if (first_to_ask && tells_step && spans_nodes()) {
    request.stands_until_ns = time_ns + kStandsNs;
    tell_step();
  }
  send_signals(targets, "the kill may be " + format_duration(seconds) + " away", request);
  return std::exchange(told_, {});
}

void SaveTrigger::tell_step() {
  const std::string step = variable("SLURM_JOB_ID") + "." + variable("SLURM_STEP_ID");
  scancel_ = fork_child();
  if (scancel_ < 0) log::warning(fail_errno("cannot run scancel", errno).value().cause);
  if (scancel_ != 0) return;
  execlp("scancel", "scancel", "--signal=URG", step.c_str(), nullptr);
  _exit(EXIT_FAILURE);
}

// Without a handler, the signal would itself kill the process.
void SaveTrigger::send_signals(const std::vector<const ProcessState*>& targets,
                               const std::string& reason, Request& request) {
  const char* known = sigabbrev_np(options_.signal);
  const std::string name =
      known != nullptr ? fmt::format("SIG{}", known) : fmt::format("signal {}", options_.signal);
  std::vector<std::string> sent;
  std::vector<std::string> without_handler;
  for (const ProcessState* target : targets) {
    const ProcessKey& key = target->sample.key;
    if (request.signalled.contains(key)) continue;
    if (!Procfs().catches(key.pid, options_.signal)) {
      if (request.without_handler.insert(key).second)
        without_handler.push_back(describe(ref_of(*target)));
    } else if (kill(key.pid, options_.signal) == 0) {
      request.signalled.insert(key);
      sent.push_back(describe(ref_of(*target)));
    }
  }
  if (!sent.empty()) {
    told_.push_back(name + " was sent");
    log::write_rows(
        fmt::format("time to save: {}, so {} went to {}", reason, name, fmt::join(sent, ", ")));
  }
  if (!without_handler.empty())
    log::write_rows(
        fmt::format("time to save, but there is no handler for {} in {}, so it was not sent", name,
                    fmt::join(without_handler, ", ")));
}

void SaveTrigger::start_command(const std::vector<const ProcessState*>& targets,
                                const DomainState& domain, double seconds) {
  std::vector<int32_t> pids(targets.size());
  std::ranges::transform(targets, pids.begin(), [](auto* p) { return p->sample.key.pid; });
  log::write_rows(fmt::format("time to save: the kill may be {} away, so --save-command runs",
                              format_duration(seconds)));
  const pid_t child = fork_child();
  if (child < 0) log::warning(fail_errno("cannot run --save-command", errno).value().cause);
  if (child > 0) told_.emplace_back("--save-command was run");
  if (child != 0) return;
  setenv("OOMCAST_SECONDS", fmt::format("{:.0f}", seconds).c_str(), 1);
  setenv("OOMCAST_CAUSE", std::string(name_of(domain.diagnosis.cause)).c_str(), 1);
  setenv("OOMCAST_PIDS", fmt::format("{}", fmt::join(pids, " ")).c_str(), 1);
  execl("/bin/sh", "sh", "-c", options_.command.c_str(), nullptr);
  _exit(EXIT_FAILURE);
}

}  // namespace oomcast
