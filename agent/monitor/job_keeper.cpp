#include "agent/monitor/job_keeper.h"

#include <utility>

namespace oomcast {
namespace {

SavedJobs stored_jobs(const StateDir& dir) {
  auto jobs = load_jobs(dir.root());
  if (jobs) return std::move(*jobs);
  log::warning(jobs.error().cause + "; the list of jobs starts afresh, and the file is kept as " +
               dir.set_jobs_aside().string());
  return {};
}

}  // namespace

JobKeeper::JobKeeper(Analyzer& analyzer, const StateDir& dir, size_t most_jobs,
                     std::function<void(JobRecords)> serve)
    : dir_(dir),
      serve_(std::move(serve)),
      ledger_(analyzer.follow_jobs(stored_jobs(dir), most_jobs)) {
  publish();
}

void JobKeeper::publish() {
  finished_ = std::make_shared<const std::vector<JobRecord>>(ledger_.finished());
  serve_(finished_);
}

void JobKeeper::save() {
  writer_.submit([this, finished = finished_, running = ledger_.running()] {
    if (!problems_.check(dir_.save_jobs({*finished, running}))) ++failed_writes_;
  });
}

void JobKeeper::add(const NodeState& state) {
  const bool changed = std::exchange(changes_, ledger_.changes()) != ledger_.changes();
  if (changed) publish();
  if (!timer_.is_due(state.time_ns) && !changed) return;
  timer_.note_save(state.time_ns);
  save();
}

void JobKeeper::finish() {
  save();
  writer_.finish();
}

}  // namespace oomcast
