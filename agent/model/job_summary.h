// What `oomcast run` and `oomcast watch` conclude about their job.
#pragma once

#include "agent/model/job_record.h"
#include "agent/model/state.h"

namespace oomcast {

struct Ending {
  int32_t pid = 0;
  int status = 0;  // as a shell gives it
  int signal = 0;
  int64_t max_rss = 0;  // the kernel's figure: the largest of any one process that was waited for
  bool interrupted = false;  // `run` was sent a signal that asks a job to end
};

// What a running job is told about itself.
struct JobStatus {
  DomainState domain;  // the one that is nearest to running out
  int64_t save_requests = 0;
  std::optional<int64_t> room;  // what is left under the tightest memory limit that is enforced
  double expires = 0;           // in seconds of CLOCK_MONOTONIC
  bool is_last_save = false;
  bool replaces_workers = false;   // that is expected to prevent the kill
  double workers_outdated_at = 0;  // those that were started before this time are to be replaced
};

// One of several trainings that the command ran one after another.
struct JobRun {
  std::string name;  // its script
  int32_t pid = 0;
  double seconds = 0;
  double peak = 0;
  JobVerdict verdict = JobVerdict::healthy;
  Cause cause = Cause::none;  // this and what follows are unset for a healthy run
  double bytes_per_second = 0;
  std::vector<Holder> holders;
};

// Of a job that was running before it was watched. Its exit status cannot be known.
struct Attachment {
  double seconds_before = 0;
  double peak_before = 0;  // an estimate
  bool still_runs = false;
};

struct JobSummary : JobRecord {
  // With ended processes, and with the domains as they were before the job began to shut down.
  NodeState state;
  std::vector<KillReport> kills;        // of the job's processes
  std::vector<KillReport> other_kills;  // of other processes under the same limits
  std::optional<Ending> ending;         // empty while it runs
  std::optional<Attachment> attachment;
  // It still runs, and has been seen neither to grow nor to fit, so `verdict` says nothing.
  bool is_undecided = false;
  double seconds = 0;  // for which it was watched
  // The domain that ran out, or is nearest to it. Where other processes share that, the forecast
  // and the diagnosis are of the job's own processes.
  std::optional<DomainState> main;
  bool main_is_shared = false;
  double main_time = 0;                 // of that sample, in seconds of CLOCK_MONOTONIC
  std::optional<DomainState> crowded;   // a limit that something other than the job was filling
  std::vector<JobRun> runs;             // empty unless there were several
  std::vector<ProcessState> survivors;  // that outlive the command
  std::string survivors_cgroup;  // which still limits them; empty if it was not made for them
  Rescues rescues;
  bool was_rescued = false;    // from a kill; a job can also restart for reasons of its own
  std::optional<Blame> blame;  // at the last kill, else at its fullest
};

}  // namespace oomcast
