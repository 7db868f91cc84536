#include "agent/launch/watcher.h"

#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "agent/analysis/track/measure.h"
#include "agent/launch/loading_room.h"
#include "agent/launch/output_names.h"
#include "agent/launch/rescuer.h"
#include "agent/launch/step_share.h"
#include "agent/monitor/census_schedule.h"
#include "agent/monitor/live_source.h"
#include "agent/monitor/notifier.h"
#include "agent/sources/python/blame_feed.h"
#include "exporters/json/json.h"
#include "exporters/output_kinds.h"
#include "exporters/text/job_summary.h"
#include "exporters/text/messages.h"
#include "exporters/webhook/notices.h"

namespace oomcast {
namespace {

// The capture follows the supervisor's descendants, so it includes the command once that starts.
std::optional<BlameFeed> capture_stacks(const RunOptions& options, int32_t supervisor) {
  if (!options.stacks && options.folded.empty()) return std::nullopt;
  auto feed = BlameFeed::attach({supervisor});
  if (feed) return std::move(*feed);
  log::warning("--stacks is off, and the command runs without it: " + feed.error().line());
  return std::nullopt;
}

Monitor::Decorator advisory_limit(const std::string& cgroup, int64_t limit) {
  return [=](Snapshot& snapshot) {
    DomainSample& domain = snapshot.domains.emplace_back(use_of_tree(snapshot));
    domain.cgroup = cgroup;
    domain.limit = limit;
    domain.advisory = true;
  };
}

struct Sources {
  Result<std::unique_ptr<Sampler>> sampler;
  std::optional<BlameFeed> stacks;
};

Sources open_sources(const RunOptions& options, const std::string& cgroup,
                     const SupervisorLink& link) {
  std::optional<LoadingRoom> room;
  if (check_stack_privileges()) room.emplace();
  const bool spares_memory = room && !room->is_enough() && options.source == SourceChoice::best;
  return {Sampler::open({.watch = {.below = link.supervisor, .except = {getpid(), link.witness}},
                         .source = spares_memory ? SourceChoice::procfs : options.source,
                         .home = cgroup}),
          capture_stacks(options, link.supervisor)};
}

// A file that `run` does without, after a warning, if it cannot be written.
class OptionalOutput {
 public:
  OptionalOutput(const std::string& pattern, const std::string& extension, OutputKind kind) {
    open_output(pattern, extension, [&](const std::string& path) {
      return OutputFile::open(path, kind).map([&](OutputFile file) { file_ = std::move(file); });
    });
  }

  [[nodiscard]] bool is_rewritable() const { return file_ && !file_->is_stream(); }
  void write(std::string_view text) {
    if (file_) problems_.check(file_->write(text));
  }

 private:
  std::optional<OutputFile> file_;
  log::Recurring problems_;
};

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

// Samples until the command has ended for good and its kills are known. `last` is true during the
// final samples. The result is empty if the command never started.
std::optional<Ending> follow_command(Monitor& monitor, LiveSource& source,
                                     const SupervisorLink& link, Rescuer& rescuer,
                                     const CommandJob& job, bool& last) {
  constexpr std::chrono::milliseconds kPause(100);
  std::optional<int32_t> command = link.start_command();
  source.stop_on(link.fd());
  std::optional<Ending> ending;
  do {
    monitor.step();
    monitor.run();
    ending = link.ending();
  } while (ending && (command = restart(monitor, link, rescuer, job, *ending)) != 0);
  if (!ending && command) {  // the supervisor was killed, and so the command is
    ending = {.pid = *command, .status = 128 + SIGKILL, .signal = SIGKILL};
    std::this_thread::sleep_for(kPause);
  }
  last = !source.sampler().has_pending_kill();
  monitor.step();
  for (last = true; source.sampler().has_pending_kill(); monitor.step())
    std::this_thread::sleep_for(kPause);
  return ending;
}

}  // namespace

void watch_job(const RunOptions& options, const std::string& cgroup, bool enforced, int status_fd,
               const SupervisorLink& link) {
  Sources sources = open_sources(options, cgroup, link);
  auto& sampler = sources.sampler;
  auto& stacks = sources.stacks;
  if (!sampler) return log::warning(sampler.error().line() + "; the command runs unwatched");
  LiveSource source(std::move(*sampler), options.interval);
  Monitor monitor(source);
  open_output(options.record, ".oomcast", [&](const std::string& path) {
    return Recorder::open(path, static_cast<uint64_t>(options.record_limit))
        .map([&](Recorder opened) { monitor.record_to(std::move(opened)); });
  });
  OptionalOutput summary(options.summary, ".json", kSummaryFile);
  OptionalOutput folded(options.folded, ".folded", kFoldedFile);

  StepShare step(link, source.sampler().watch());
  monitor.add_decorator([&](Snapshot& snapshot) { step.update(snapshot); });

  bool last = false;
  const CommandJob& job = monitor.analyzer().follow_command();
  Rescuer rescuer(status_fd, options.interval, options.save, options.restarts);
  MessagePlanner planner(true);
  if (options.memory_limit > 0 && !enforced)
    monitor.add_decorator(advisory_limit(cgroup, options.memory_limit));
  monitor.add_decorator([&](Snapshot& snapshot) {
    if (stacks) stacks->add_to(snapshot, last);
    if (!last) snapshot.next_due_ns = snapshot.time_ns + options.interval.count();
  });
  CensusSchedule censuses({.open_memory = [&](int32_t pid) { return link.open_memory(pid); },
                           .wanted =
                               [&](const ProcessState& process) {
                                 return step.speaks() || step.is_own(process.sample);
                               }});
  censuses.attach_to(monitor);
  bool is_outdated = true;  // the summary file, which may at first be an earlier job's
  monitor.add_decorator([&](Snapshot& snapshot) {
    rescuer.add_to(snapshot);
    is_outdated = is_outdated || !snapshot.rescues.empty();
  });
  monitor.add_sink([&](const NodeState& state) {
    if (!last) rescuer.consider(state, step);
  });
  std::optional<Notifier> notifier;
  NoticePlanner notices(short_host_name(), true);
  if (!options.webhook.url.empty()) {
    monitor.add_sink([&, &webhook = notifier.emplace(options.webhook, options.webhook_client)](
                         const NodeState& state) {
      if (const auto planned = notices.plan(state, rescuer.replaces_workers()); step.speaks())
        webhook.send(planned);
    });
  }
  monitor.add_sink([&](const NodeState& state) {
    const auto messages = planner.plan(state, rescuer.replaces_workers());
    for (const Message& message : messages) {
      if (!options.quiet && step.speaks() && (message.urgent || !last))
        log::write_rows(message.headline, message.rows);
    }
    // A group kill would end this process before it could write the final summary.
    if ((std::exchange(is_outdated, false) || !messages.empty()) && summary.is_rewritable())
      summary.write(summary_json(job.summary(std::nullopt)) + "\n");
  });

  monitor.step();
  JobSummary result = job.summary(follow_command(monitor, source, link, rescuer, job, last));
  // Inside a pod, only the environment shows that it is one.
  if (std::getenv("KUBERNETES_SERVICE_HOST") != nullptr) result.workload.in.pod = short_host_name();
  result.survivors = step.own_among(result.state.processes);
  if (enforced) result.survivors_cgroup = cgroup;
  const bool prints = step.leave(!result.ending || result.ending->status != 0, result.kills.size());
  summary.write(summary_json(result) + "\n");
  if (notifier && prints) notifier->send(notices.plan_end(result));
  if (stacks) folded.write(folded_stacks(stacks->fullest()));
  if (!options.quiet && prints)
    std::ignore = write_all(STDERR_FILENO, "\n" + summary_text(result, short_host_name()));
}

}  // namespace oomcast
