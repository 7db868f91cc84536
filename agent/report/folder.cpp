#include "agent/report/folder.h"

#include <fmt/format.h>

#include <algorithm>

#include "agent/analysis/timeline/node_merger.h"
#include "agent/storage/recording.h"

namespace oomcast {
namespace {

namespace fs = std::filesystem;

// A recording names its job within this many samples, unless the job has none.
constexpr int kSamplesToName = 20;

struct JobFiles {
  std::vector<fs::path> paths;
  int64_t began_unix_ns = 0;
};

// The recording's Slurm job, and when it begins.
std::pair<std::string, int64_t> job_in(const fs::path& path) {
  std::pair<std::string, int64_t> found;
  auto reader = RecordingReader::open(path);
  for (int i = 0; reader && i < kSamplesToName && found.first.empty(); ++i) {
    if (!reader->next().value_or(false)) break;
    const Snapshot snapshot = reader->sample().snapshot();
    found.second = snapshot.unix_ns;
    for (const ProcessSample& process : snapshot.processes) {
      if (found.first.empty()) found.first = process.facts.hpc_job;
    }
  }
  return found;
}

Result<std::map<std::string, JobFiles>> jobs_in(const fs::path& folder) {
  std::map<std::string, JobFiles> jobs;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    if (!is_recording(it->path())) continue;
    const auto [job, began] = job_in(it->path());
    JobFiles& files = jobs[job];
    files.paths.push_back(it->path());
    files.began_unix_ns = std::max(files.began_unix_ns, began);
  }
  if (error) return fail_errno("cannot read " + folder.string(), error.value());
  if (jobs.empty())
    return fail(
        folder.string() + " holds no recording",
        "`oomcast run --record FOLDER/` makes them; for a folder of logs, add --limit SIZE");
  return jobs;
}

// `run` names a file oomcast-JOB-HOST-PID.
std::string node_name(const fs::path& path, const std::string& job) {
  std::string name = path.stem();
  const std::string prefix = "oomcast-" + job + "-";
  const size_t end = name.rfind('-');
  if (!name.starts_with(prefix) || end <= prefix.size()) return name;
  return name.substr(prefix.size(), end - prefix.size());
}

}  // namespace

Result<Input> read_folder(const fs::path& folder, std::string job, Samples samples) {
  auto jobs = jobs_in(folder);
  if (!jobs) return tl::unexpected(jobs.error());
  std::vector<std::string> notes;
  if (job.empty()) {
    job =
        std::ranges::max_element(*jobs, {}, [](auto& j) { return j.second.began_unix_ns; })->first;
    if (jobs->size() > 1) {
      notes.push_back(fmt::format(
          "This is the latest of {} jobs in the folder; --job shows another.", jobs->size()));
    }
  }
  const auto chosen = jobs->find(job);
  if (chosen == jobs->end()) return fail(folder.string() + " holds no recording of job " + job);

  NodeMerger merger;
  Result<> outcome;
  std::ranges::sort(chosen->second.paths);
  for (const fs::path& path : chosen->second.paths) {
    std::set<ProcessKey> processes;
    auto input = read_recording(path, samples, [&](const NodeState& state) {
      if (!state.processes.empty()) processes.insert(state.processes.front().sample.key);
    });
    const std::string name = node_name(path, job);
    if (!input) {
      outcome = tl::unexpected(input.error());
      merger.add(name, {}, {});
      continue;
    }
    if (!input->outcome) outcome = input->outcome;
    for (const std::string& note : input->contents.notes)
      notes.push_back(fmt::format("{}: {}", name, note));
    merger.add(name, std::move(input->contents), processes);
  }
  Input all{report::Contents(std::move(merger).finish()), outcome};
  all.contents.notes.insert(all.contents.notes.end(), notes.begin(), notes.end());
  return all;
}

}  // namespace oomcast
