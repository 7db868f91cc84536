#include "agent/launch/witness.h"

#include <csignal>

#include "agent/launch/messages.h"
#include "agent/sources/procfs/task_files.h"

namespace oomcast {
namespace {

constexpr int kLookEveryMs = 100;
// A sender that signals every process of a job is taken to reach all of them within this time.
constexpr timespec kBroadcast{0, 50'000'000};

char state_of(pid_t pid) {
  const auto stat = parse_stat(proc_text(pid, "stat"));
  return stat ? stat->state : 'Z';
}

bool has_received(int signal, pid_t sender) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  siginfo_t got{};
  return sigtimedwait(&set, &got, &kBroadcast) > 0 && got.si_pid == sender;
}

}  // namespace

void run_witness(const Fd& socket, pid_t supervisor) {
  using enum WitnessRequest::Kind;
  pid_t command = 0;
  bool follows_command = false;  // both are stopped, so the command's waking wakes the supervisor
  bool has_stopped_command = false;
  while (true) {
    while (!has_message(socket, kLookEveryMs)) {
      if (follows_command) {
        // A process in an uninterruptible wait stops only once that has ended.
        if (const char state = state_of(command); state != 'T' && state != 'D')
          kill(supervisor, SIGCONT);
      } else if (command != 0 && state_of(supervisor) == 'T') {
        follows_command = has_stopped_command = kill(command, SIGSTOP) == 0;
      }
    }
    const auto request = receive_message<WitnessRequest>(socket);
    if (!request) return;
    if (request->kind == started) command = request->pid;
    follows_command = request->kind == stopping;
    if (request->kind != signal) continue;
    const bool continues = request->signal == SIGCONT && std::exchange(has_stopped_command, false);
    if (continues) kill(command, SIGCONT);
    send_message(socket, has_received(request->signal, request->pid) || continues);
  }
}

}  // namespace oomcast
