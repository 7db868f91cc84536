#include "agent/launch/job_watch.h"

#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "agent/analysis/track/measure.h"
#include "agent/launch/output_names.h"
#include "exporters/json/json.h"
#include "exporters/output_kinds.h"
#include "exporters/text/job_summary.h"

namespace oomcast {

std::optional<BlameFeed> capture_stacks(const JobOptions& options, std::vector<int32_t> pids) {
  if (!options.stacks && options.folded.empty()) return std::nullopt;
  auto feed = BlameFeed::attach(std::move(pids));
  if (feed) return std::move(*feed);
  log::warning("--stacks is off, and oomcast goes on without it: " + feed.error().line());
  return std::nullopt;
}

JobWatch::OptionalOutput::OptionalOutput(const std::string& pattern, const std::string& extension,
                                         OutputKind kind) {
  open_output(pattern, extension, [&](const std::string& path) {
    return OutputFile::open(path, kind).map([&](OutputFile file) { file_ = std::move(file); });
  });
}

void JobWatch::OptionalOutput::write(std::string_view text) {
  if (file_) problems_.check(file_->write(text));
}

JobWatch::JobWatch(const JobOptions& options, std::unique_ptr<Sampler> sampler, Setup setup)
    : options_(options),
      advisory_cgroup_(options.memory_limit > 0 ? setup.advisory_cgroup : std::nullopt),
      attached_(setup.attached),
      stacks_(std::move(setup.stacks)),
      source_(std::move(sampler), options.interval),
      summary_(options.summary, ".json", kSummaryFile),
      folded_(options.folded, ".folded", kFoldedFile),
      step_(std::move(setup.siblings), source_.sampler().watch()),
      rescuer_(setup.status_fd, options.interval, options.save, options.restarts),
      censuses_(for_own_share(std::move(setup.censuses))),
      notices_(short_host_name(), true) {
  open_output(options.record, ".oomcast", [&](const std::string& path) {
    return Recorder::open(path, static_cast<uint64_t>(options.record_limit))
        .map([&](Recorder opened) { monitor_.record_to(std::move(opened)); });
  });
  if (!options.webhook.url.empty()) notifier_.emplace(options.webhook, options.webhook_client);
  monitor_.add_decorator([this](Snapshot& snapshot) { add_readings(snapshot); });
  censuses_.attach_to(monitor_);
  monitor_.add_sink([this](const NodeState& state) { tell(state); });
}

CensusOptions JobWatch::for_own_share(CensusOptions options) {
  options.wanted = [this](const ProcessState& process) {
    return step_.speaks() || step_.is_own(process.sample);
  };
  return options;
}

void JobWatch::add_readings(Snapshot& snapshot) {
  step_.update(snapshot);
  if (advisory_cgroup_) {
    DomainSample& domain = snapshot.domains.emplace_back(use_of_tree(snapshot));
    domain.cgroup = *advisory_cgroup_;
    domain.limit = options_.memory_limit;
    domain.advisory = true;
  }
  if (stacks_) stacks_->add_to(snapshot, is_finishing_);
  if (!is_finishing_) snapshot.next_due_ns = snapshot.time_ns + options_.interval.count();
  snapshot.attached = attached_;
  rescuer_.add_to(snapshot);
  is_outdated_ = is_outdated_ || !snapshot.rescues.empty();
}

void JobWatch::tell(const NodeState& state) {
  if (!is_finishing_) rescuer_.consider(state, step_);
  if (notifier_) {
    if (const auto planned = notices_.plan(state, rescuer_.replaces_workers()); step_.speaks())
      notifier_->send(planned);
  }
  const auto messages = planner_.plan(state, rescuer_.replaces_workers());
  for (const Message& message : messages) {
    if (!options_.quiet && step_.speaks() && (message.urgent || !is_finishing_))
      log::write_rows(message.headline, message.rows);
  }
  // A group kill would end this process before it could write the final summary.
  if ((std::exchange(is_outdated_, false) || !messages.empty()) && summary_.is_rewritable())
    summary_.write(summary_json(job_.summary(std::nullopt)) + "\n");
}

JobSummary JobWatch::finish(const std::optional<Ending>& ending) {
  const Sampler& sampler = source_.sampler();
  is_finishing_ = !sampler.has_pending_kill();
  monitor_.step();
  for (is_finishing_ = true; sampler.has_pending_kill(); monitor_.step())
    std::this_thread::sleep_for(kPauseForKill);
  JobSummary result = job_.summary(ending);
  // Inside a pod, only the environment shows that it is one.
  if (std::getenv("KUBERNETES_SERVICE_HOST") != nullptr) result.workload.in.pod = short_host_name();
  result.survivors = step_.own_among(result.state.processes);
  for (const KillReport& kill : result.kills) {  // a victim may still be exiting
    for (const ProcessState& victim : kill.victims)
      std::erase_if(result.survivors,
                    [&](auto& one) { return one.sample.key == victim.sample.key; });
  }
  return result;
}

void JobWatch::publish(const JobSummary& result) {
  const bool prints =
      step_.leave(!result.ending || result.ending->status != 0, result.kills.size());
  summary_.write(summary_json(result) + "\n");
  if (notifier_ && prints) notifier_->send(notices_.plan_end(result));
  if (stacks_) folded_.write(folded_stacks(stacks_->fullest()));
  if (!options_.quiet && prints)
    std::ignore = write_all(STDERR_FILENO, "\n" + summary_text(result, short_host_name()));
}

}  // namespace oomcast
