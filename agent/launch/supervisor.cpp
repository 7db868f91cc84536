#include "agent/launch/supervisor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <vector>

#include "agent/base/log.h"
#include "agent/base/text.h"
#include "agent/launch/death_link.h"
#include "agent/launch/job_control.h"
#include "agent/launch/leftovers.h"
#include "agent/launch/memory_opener.h"
#include "agent/launch/save_trigger.h"
#include "agent/launch/witness.h"

namespace oomcast {
namespace {

// The longest that a stuck helper can delay the command.
constexpr int kStartMs = 10'000;
constexpr int kSummaryMs = 20'000;
constexpr int kSignalCheckMs = 1'000;
constexpr timespec kTerminalPoll{0, 100'000'000};
constexpr timespec kNoWait{};

void raise_unblocked(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

// So that the other end of a pipe sees it close when the command closes it. Standard error stays
// open, for the summary.
void close_commands_descriptors(const std::vector<int>& inherited) {
  const Fd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : inherited) {
    if (fd < STDERR_FILENO) dup2(null.get(), fd);
    if (fd > STDERR_FILENO) close(fd);
  }
}

bool is_terminal_stop(int signal) {
  return signal == SIGTTIN || signal == SIGTTOU;
}

struct Helper {
  pid_t pid = 0;  // 0 once it has been reaped, or if it never started
  Fd socket{-1};
};

Helper start_helper(const char* name, const std::function<void(Fd)>& body) {
  auto [ours, theirs] = make_socket_pair();
  const pid_t pid = ours ? fork() : -1;
  if (pid < 0) return {};
  if (pid > 0) return {pid, std::move(ours)};
  close(ours.release());
  prctl(PR_SET_NAME, name);
  try {
    body(std::move(theirs));
  } catch (const std::exception& error) {
    log::warning(fmt::format("no longer watching: {}", error.what()));
  }
  _exit(0);
}

void kill_helper(Helper& helper) {
  if (helper.pid == 0) return;
  kill(helper.pid, SIGKILL);
  waitpid(std::exchange(helper.pid, 0), nullptr, 0);
}

class Supervisor {
 public:
  Supervisor() {
    sigfillset(&all_);
    sigprocmask(SIG_BLOCK, &all_, &callers_mask_);
    callers_sigchld_ = std::signal(SIGCHLD, SIG_DFL);
    sigemptyset(&ending_signals_);
    for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGQUIT}) {
      struct sigaction action {};
      if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(&ending_signals_, signal);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);  // orphans stay in the watched tree
  }
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() {
    group_link_.disarm();
    kill_helper(witness_);
    kill_helper(watcher_);
  }

  Result<Ending> run(std::span<const std::string> command, const Supervision& with) {
    const pid_t self = getpid();
    const std::vector<int> inherited = inherited_descriptors();
    witness_ = start_helper("signal-witness", [&](const Fd& socket) {
      close_commands_descriptors(inherited);
      close(STDERR_FILENO);
      run_witness(socket, self);
      group_link_.disarm();  // the supervisor alone was killed
    });
    std::pair<Fd, Fd> memory_ends = make_socket_pair();
    watcher_ = start_helper("oomcast-watcher", [&](Fd socket) {
      group_link_.release();
      close(witness_.socket.release());
      close(memory_ends.first.release());
      with.watch(SupervisorLink(std::move(socket), std::move(memory_ends.second), self,
                                witness_.pid, inherited));
    });
    close(memory_ends.second.release());
    if (watcher_.pid == 0) log::warning("cannot start the watcher; the command runs unwatched");
    if (watcher_.pid != 0) receive_message<Sequel>(watcher_.socket, kStartMs);
    auto ending = run_once(command, with.before_exec, [&] {
      serve_process_memory(std::move(memory_ends.first));
      if (with.most_restarts == 0) close_commands_descriptors(inherited);
    });
    if (!ending) return ending;
    for (int restarts = 0; is_to_restart(*ending, restarts < with.most_restarts);) {
      if (!wait_for_leftovers(*ending)) break;
      const auto next = run_once(command, with.before_exec, [&] {
        if (++restarts == with.most_restarts) close_commands_descriptors(inherited);
      });
      if (!next) {
        log::warning(next.error().line());
        break;
      }
      ending = next;
    }
    kill_helper(witness_);
    // The watcher closes its end once it has written the summary.
    if (watcher_.pid != 0 && send_message(watcher_.socket, pid_t{0}))
      has_message(watcher_.socket, kSummaryMs);
    return ending;
  }

 private:
  Result<Ending> run_once(std::span<const std::string> command,
                          const std::function<void()>& before_exec,
                          const std::function<void()>& after_start) {
    sigpending(&pending_at_start_);
    const DeathLink command_link;
    if (auto started = start(command, before_exec, command_link); !started)
      return tl::unexpected(started.error());
    after_start();
    send_message(watcher_.socket, job_);
    Ending ending = wait_for_command();
    command_link.disarm();
    group_link_.disarm();
    send_message(witness_.socket, WitnessRequest{WitnessRequest::Kind::started, job_ = 0});
    sigset_t waiting;
    sigpending(&waiting);
    sigandset(&waiting, &waiting, &ending_signals_);
    ending.interrupted = interrupted_ || sigisemptyset(&waiting) == 0;
    return ending;
  }

  // Without a watcher, the exit status alone decides.
  bool is_to_restart(Ending& ending, bool may_restart) {
    std::optional<Sequel> sequel;
    if (watcher_.pid != 0 && send_message(watcher_.socket, ending)) sequel = Sequel::start;
    while (sequel == Sequel::start) sequel = receive_message<Sequel>(watcher_.socket, kSummaryMs);
    if (!sequel) {
      kill_helper(watcher_);
      return may_restart && ending.status == kRestartStatus && !ending.interrupted;
    }
    if (*sequel != Sequel::exit) ending = {.pid = ending.pid, .status = kRestartStatus};
    return *sequel == Sequel::restart;
  }

  // False if a signal ends the job meanwhile, which `ending` then says.
  bool wait_for_leftovers(Ending& ending) {
    for (Leftovers left({witness_.pid, watcher_.pid});;) {
      reap();
      const bool gone = left.have_gone();
      const int signal = sigtimedwait(&ending_signals_, nullptr, gone ? &kNoWait : &kTerminalPoll);
      if (signal > 0) ending = {.pid = ending.pid, .status = 128 + signal, .signal = signal};
      if (signal > 0 || gone) return signal <= 0;
    }
  }

  // Returns after the exec. Error::code is its errno if that failed.
  Result<> start(std::span<const std::string> command, const std::function<void()>& before_exec,
                 const DeathLink& command_link) {
    const bool leads_group = getpgrp() == getpid();
    auto [ours, theirs] = make_socket_pair();
    job_ = ours ? fork() : -1;
    if (job_ < 0) return fail_errno("cannot start the command", errno);
    if (job_ == 0) {
      command_link.arm(getpid());
      if (leads_group) group_link_.arm(-getpid());
      // The supervisor can be stopped before it next runs, so the command announces itself.
      send_message(witness_.socket, WitnessRequest{WitnessRequest::Kind::started, getpid()});
      before_exec();
      std::signal(SIGCHLD, callers_sigchld_);
      sigprocmask(SIG_SETMASK, &callers_mask_, nullptr);
      send_message(theirs, execute(command).code);
      _exit(EXIT_FAILURE);
    }
    close(theirs.release());
    if (const auto code = receive_message<int>(ours))
      return fail_errno("cannot run " + command.front(), *code);
    return {};
  }

  // The supervisor stops only once no signal waits, since one of them may be SIGCONT.
  Ending wait_for_command() {
    JobControl control(job_);
    while (true) {
      siginfo_t info{};
      const timespec* polling = control.needs_polling() ? &kTerminalPoll : nullptr;
      const int signal = sigtimedwait(&all_, &info, stopped_by_ != 0 ? &kNoWait : polling);
      if (signal == SIGCHLD) {
        if (const auto ending = reap()) return *ending;
        if (stopped_by_ == SIGTSTP) control.share_suspension();
      } else if (signal > 0) {
        forward_signal(signal, info, control);
      } else if (const int stop = std::exchange(stopped_by_, 0); stop == 0) {
        control.pass_terminal_on();
      } else if (!is_terminal_stop(stop) || !control.pass_terminal_on(true)) {
        stop_like_command(stop);
      }
    }
  }

  // The caller sees the command as stopped only when the supervisor is. If SIGCONT then goes to the
  // command alone, the witness passes it on.
  void stop_like_command(int signal) const {
    if (send_message(witness_.socket, WitnessRequest{WitnessRequest::Kind::stopping}) ||
        signal != SIGSTOP)
      raise_unblocked(signal);
  }

  bool has_reached_witness(int signal, pid_t sender) {
    if (!send_message(witness_.socket, WitnessRequest{.pid = sender, .signal = signal}))
      return false;
    const auto answer = receive_message<bool>(witness_.socket, kSignalCheckMs);
    if (!answer) kill_helper(witness_);  // a late answer would be read as the next one
    return answer.value_or(false);
  }

  void forward_signal(int signal, const siginfo_t& info, JobControl& control) {
    const pid_t sender = info.si_pid;
    const bool is_own = sender != 0 && (sender == getpid() || sender == witness_.pid);
    if (signal == SIGCONT && !is_own) stopped_by_ = 0;
    // Some ways of tracking a step's processes let Slurm signal its tasks alone. And SIGSTOP to the
    // group stops the helpers too.
    if ((signal == kSaveRequestSignal || signal == SIGCONT) && watcher_.pid != 0)
      kill(watcher_.pid, signal);
    if (signal == SIGCONT && witness_.pid != 0) kill(witness_.pid, signal);
    const bool broadcast = has_reached_witness(signal, sender);
    const bool before_command = sigismember(&pending_at_start_, signal) != 0;
    sigdelset(&pending_at_start_, signal);
    if (is_own || sender == job_) return;
    interrupted_ = interrupted_ || sigismember(&ending_signals_, signal) != 0;
    if (is_terminal_stop(signal) && info.si_code == SI_KERNEL && control.take_terminal_back())
      return;
    if (signal == SIGCONT && control.pass_terminal_on()) return;
    if (broadcast && control.has_second_group()) {
      killpg(job_, signal);
    } else if (!broadcast || before_command) {
      kill(job_, signal);
    }
  }

  std::optional<Ending> reap() {
    int status = 0;
    rusage usage{};
    for (pid_t pid = 0; (pid = wait4(-1, &status, WNOHANG | WUNTRACED | WCONTINUED, &usage)) > 0;) {
      const bool ended = WIFEXITED(status) || WIFSIGNALED(status);
      if (pid == job_) stopped_by_ = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
      if (!ended) continue;
      if (pid == job_) {
        return Ending{.pid = job_,
                      .status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                      .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                      .max_rss = usage.ru_maxrss * 1024};
      }
      if (pid == witness_.pid) witness_.pid = 0;
      if (pid != watcher_.pid) continue;
      watcher_.pid = 0;
      if (WIFSIGNALED(status))
        log::warning(fmt::format("the watcher died ({}); the command goes on unwatched",
                                 strsignal(WTERMSIG(status))));
    }
    return std::nullopt;
  }

  sigset_t all_{};
  sigset_t ending_signals_{};  // that ask a job to end, unless the caller ignores them
  bool interrupted_ = false;   // by one of them
  sigset_t callers_mask_{};
  sigset_t pending_at_start_{};  // signals that arrived before the command existed
  void (*callers_sigchld_)(int) = nullptr;
  DeathLink group_link_;  // held with the witness; it kills JobControl's second group
  Helper witness_;
  Helper watcher_;
  pid_t job_ = 0;
  int stopped_by_ = 0;  // the signal that has stopped the command, until the supervisor stops too
};

}  // namespace

std::optional<int32_t> SupervisorLink::start_command() const {
  close_commands_descriptors(inherited_);
  if (!send_message(socket_, Sequel::start)) return receive_message<pid_t>(socket_);
  return next_command();
}

int32_t SupervisorLink::next_command() const {
  return receive_message<pid_t>(socket_).value_or(0);
}

void SupervisorLink::answer(Sequel sequel) const {
  send_message(socket_, sequel);
}

Fd SupervisorLink::open_memory(int32_t pid) const {
  return request_process_memory(memory_socket_, pid);
}

std::optional<Ending> SupervisorLink::ending() const {
  return receive_message<Ending>(socket_);
}

Error execute(std::span<const std::string> command) {
  std::vector<std::string> words(command.begin(), command.end());
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  execvp(argv[0], argv.data());
  const int code = errno;
  return fail_errno("cannot run " + command.front(), code).value();
}

Result<Ending> supervise(std::span<const std::string> command, const Supervision& with) {
  return Supervisor().run(command, with);
}

int exit_like_command(const Ending& ending) {
  if (ending.signal != 0) {
    prctl(PR_SET_DUMPABLE, 0);  // a core dump of ours could overwrite the command's
    raise_unblocked(ending.signal);
  }
  return ending.status;
}

}  // namespace oomcast
