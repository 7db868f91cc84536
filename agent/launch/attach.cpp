#include "agent/launch/attach.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "agent/analysis/rescue/urgency.h"
#include "agent/analysis/track/measure.h"
#include "agent/base/units.h"
#include "agent/sources/cgroupfs/cgroupfs.h"
#include "exporters/text/names.h"

namespace oomcast {
namespace {

// A reader of the messages that has gone must not end the recording or the posts. And under nohup,
// a closed terminal does not end the watching.
Fd catch_signals_of_watch() {
  std::ignore = catch_stop_signals({SIGPIPE, kSaveRequestSignal});
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  return hangup.sa_handler == SIG_IGN ? catch_stop_signals()
                                      : catch_stop_signals({SIGTERM, SIGINT, SIGHUP});
}

std::string cgroup_around(const std::vector<ProcessState>& processes) {
  std::string cgroup = processes.front().sample.cgroup;
  for (const ProcessState& process : processes) {
    while (!cgroup.empty() && !is_within(process.sample.cgroup, cgroup))
      cgroup = parent_cgroup(cgroup);
  }
  return cgroup.empty() ? "/" : cgroup;
}

// Slurm's own limit is not known yet at the first sample.
std::string present_use(const NodeState& state, const Workload& workload) {
  const DomainSample limit = nearest_limit(state).sample;
  if (!limit.is().whole_node)
    return bytes_text(limit.used()) + " in use, under " + short_name(limit);
  std::vector<const ProcessSample*> samples(state.processes.size());
  std::ranges::transform(state.processes, samples.begin(), [](auto& p) { return &p.sample; });
  return fmt::format("about {} in use{}", bytes_text(use_of_tree(samples).used()),
                     workload.hpc_job.empty()
                         ? ", and the node has " + bytes_text(limit.headroom()) + " left"
                         : "");
}

void introduce(const RunningJob& job, const NodeState& state, const JobRecord& measured) {
  std::vector<log::Row> rows{
      {"Now:", present_use(state, measured.workload)},
      {"Next:",
       std::string("A warning comes when a kill is near.") +
           (isatty(STDERR_FILENO) != 0 ? " Ctrl-C prints what is known so far, and the job goes on."
                                       : "")}};
  const auto largest =
      std::ranges::max_element(state.processes, {}, [](auto& p) { return p.sample.memory.anon; });
  if (!open_process_memory(largest->sample.key.pid) && (errno == EACCES || errno == EPERM))
    rows.push_back(
        {"Note:", "The kill is forecast, but no holder can be named: " + memory_refusal() + "."});
  const size_t count = state.processes.size();
  log::write_rows(
      fmt::format("watching {} (pid {}, {} process{}), which has run for {}",
                  workload_name(measured.workload), job.processes.front().sample.key.pid, count,
                  count == 1 ? "" : "es",
                  format_duration(to_seconds(state.time_ns - measured.oldest_start_ns))),
      rows);
}

// The alarm waits until growth has been seen for long, and this job may have grown unseen for all
// its life. So growth is told once without an alarm, until the job is twice as old as it was.
class FirstFindings {
 public:
  explicit FirstFindings(const CommandJob& job) : job_(job) {}

  void operator()(const NodeState& state) {
    constexpr double kWaitForHolder = 20;
    is_over_ = is_over_ || std::ranges::any_of(state.domains, [](const DomainState& domain) {
                 return domain.forecast.alarm && !domain.at_risk.empty();
               });
    if (is_over_) return;
    const JobSummary job = job_.summary(std::nullopt);
    is_over_ = !job_.goes_on() || !job.attachment || job.seconds > job.attachment->seconds_before;
    if (is_over_ || job.verdict != JobVerdict::growing || !job.main) return;
    // A job that mostly regains what it has held before may be in the rise of a cycle.
    const double gained = job.bytes_per_second * job.main->diagnosis.window_seconds;
    if (static_cast<double>(job.main->sample.used()) < job.attachment->peak_before + gained / 2)
      return;
    grows_since_ = std::min(grows_since_, job.seconds);
    if (job.holder.empty() && job.seconds < grows_since_ + kWaitForHolder) return;
    const Message message = message_of_growth(*job.main);
    log::write_rows(message.headline, message.rows);
    is_over_ = true;
  }

 private:
  const CommandJob& job_;
  double grows_since_ = INFINITY;
  bool is_over_ = false;
};

}  // namespace

Result<> attach_to_job(const JobQuery& query, const JobOptions& options) {
  const Fd signals = catch_signals_of_watch();
  const auto job = find_running_job(query);
  if (!job) return tl::unexpected(job.error());
  const std::vector<int32_t> pids = pids_of(job->processes);
  const std::string cgroup = cgroup_around(job->processes);
  auto sampler = Sampler::open({.watch = {.running = {pids.begin(), pids.end()},
                                          .slurm_job = job->slurm_job,
                                          .except = {getpid()}},
                                .source = options.source,
                                .home = cgroup});
  if (!sampler) return tl::unexpected(sampler.error());
  JobWatch watch(options, std::move(*sampler),
                 {.advisory_cgroup = cgroup,
                  .attached = true,
                  .stacks = capture_stacks(options, pids),
                  .censuses = {.at_once = true}});
  Monitor& monitor = watch.monitor();
  if (auto first = monitor.try_step(); !first) return first;
  if (!job->is_in(*monitor.state()))
    return fail(fmt::format("the job of pid {} ended before it could be watched", pids.front()));
  if (!options.quiet) {
    introduce(*job, *monitor.state(), watch.job().job().measured());
    monitor.add_sink(FirstFindings(watch.job()));
  }

  watch.stop_on(signals.get());
  monitor.run([&] { return !watch.job().goes_on(); });
  JobSummary result = watch.finish(std::nullopt);
  if (watch.job().goes_on()) result.survivors.clear();
  watch.publish(result);
  return {};
}

}  // namespace oomcast
