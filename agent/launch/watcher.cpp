#include "agent/launch/watcher.h"

#include <unistd.h>

#include <thread>

#include "agent/launch/loading_room.h"

namespace oomcast {
namespace {

struct Sources {
  Result<std::unique_ptr<Sampler>> sampler;
  std::optional<BlameFeed> stacks;
};

// The stacks follow the supervisor's descendants, so they include the command once that starts.
Sources open_sources(const JobOptions& options, const std::string& cgroup,
                     const SupervisorLink& link) {
  std::optional<LoadingRoom> room;
  if (check_stack_privileges()) room.emplace();
  const bool spares_memory = room && !room->is_enough() && options.source == SourceChoice::best;
  return {Sampler::open({.watch = {.below = link.supervisor, .except = {getpid(), link.witness}},
                         .source = spares_memory ? SourceChoice::procfs : options.source,
                         .home = cgroup}),
          capture_stacks(options, {link.supervisor})};
}

// Answers the supervisor, and returns the command's new PID, or 0 if it is not started again.
int32_t restart(Monitor& monitor, const SupervisorLink& link, Rescuer& rescuer,
                const CommandJob& job, Ending& ending) {
  if (!rescuer.has_stopped_for_restart(ending)) {
    link.answer(Sequel::exit);
    return 0;
  }
  std::tie(ending.status, ending.signal) = std::pair(kRestartStatus, 0);
  monitor.step();
  const bool agrees = rescuer.agrees_to_restart(ending, job.rescues());
  link.answer(agrees ? Sequel::restart : Sequel::exit_for_restart);
  if (!agrees) return 0;
  monitor.run();
  const int32_t command = link.next_command();
  rescuer.note_restart(command != 0 ? "" : "it was told to end, or could not be started");
  return command;
}

// Samples until the command has ended for good. The result is empty if it never started.
std::optional<Ending> follow_command(JobWatch& watch, const SupervisorLink& link) {
  Monitor& monitor = watch.monitor();
  std::optional<int32_t> command = link.start_command();
  watch.stop_on(link.fd());
  std::optional<Ending> ending;
  do {
    monitor.step();
    monitor.run();
    ending = link.ending();
  } while (ending &&
           (command = restart(monitor, link, watch.rescuer(), watch.job(), *ending)) != 0);
  if (!ending && command) {  // the supervisor was killed, and so the command is
    ending = {.pid = *command, .status = 128 + SIGKILL, .signal = SIGKILL};
    std::this_thread::sleep_for(kPauseForKill);
  }
  return ending;
}

}  // namespace

void watch_command_of_run(const JobOptions& options, const std::string& cgroup, bool enforced,
                          int status_fd, const SupervisorLink& link) {
  auto [sampler, stacks] = open_sources(options, cgroup, link);
  if (!sampler) return log::warning(sampler.error().line() + "; the command runs unwatched");
  JobWatch watch(options, std::move(*sampler),
                 {.advisory_cgroup = enforced ? std::nullopt : std::optional(cgroup),
                  .status_fd = status_fd,
                  .siblings = Siblings(link.supervisor, link.witness),
                  .stacks = std::move(stacks),
                  .censuses = {.open_memory = [&](int32_t pid) { return link.open_memory(pid); }}});
  watch.monitor().step();
  JobSummary result = watch.finish(follow_command(watch, link));
  if (enforced) result.survivors_cgroup = cgroup;
  watch.publish(result);
}

}  // namespace oomcast
