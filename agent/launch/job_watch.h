// Samples one job, warns, and writes its files and its summary, for `oomcast run` and `watch`.
#pragma once

#include "agent/base/output_file.h"
#include "agent/launch/rescuer.h"
#include "agent/monitor/census_schedule.h"
#include "agent/monitor/live_source.h"
#include "agent/monitor/notifier.h"
#include "agent/sources/python/blame_feed.h"
#include "exporters/text/messages.h"
#include "exporters/webhook/notices.h"

namespace oomcast {

// Between two samples that wait for a kill to be reported.
inline constexpr std::chrono::milliseconds kPauseForKill(100);

struct JobOptions {
  int64_t memory_limit = 0;
  std::string record;
  int64_t record_limit = 0;
  std::string summary;
  std::chrono::nanoseconds interval = std::chrono::seconds(1);
  SourceChoice source = SourceChoice::best;
  SaveOptions save;
  std::optional<int> restarts;
  bool quiet = false;
  bool stacks = false;
  std::string folded;
  Webhook webhook;
  HttpClient webhook_client = nullptr;
};

// Of these processes and their later descendants, if the options ask for that and it is allowed.
std::optional<BlameFeed> capture_stacks(const JobOptions& options, std::vector<int32_t> pids);

class JobWatch {
 public:
  struct Setup {
    // If set, the options' memory limit is not enforced, and is forecast as if this cgroup had it.
    std::optional<std::string> advisory_cgroup;
    bool attached = false;  // the job runs already
    int status_fd = -1;     // from open_status_file()
    Siblings siblings;
    std::optional<BlameFeed> stacks;
    CensusOptions censuses;
  };

  JobWatch(const JobOptions& options, std::unique_ptr<Sampler> sampler, Setup setup);
  JobWatch(const JobWatch&) = delete;
  JobWatch& operator=(const JobWatch&) = delete;

  // The monitor's run() returns once `fd` is readable.
  void stop_on(int fd) { source_.stop_on(fd); }
  Monitor& monitor() { return monitor_; }
  Rescuer& rescuer() { return rescuer_; }
  [[nodiscard]] const CommandJob& job() const { return job_; }

  // Takes the last samples, until every kill is known.
  JobSummary finish(const std::optional<Ending>& ending);
  // Prints the summary, writes it, and posts it.
  void publish(const JobSummary& result);

 private:
  // A file that oomcast does without, after a warning, if it cannot be written.
  class OptionalOutput {
   public:
    OptionalOutput(const std::string& pattern, const std::string& extension, OutputKind kind);
    [[nodiscard]] bool is_rewritable() const { return file_ && !file_->is_stream(); }
    void write(std::string_view text);

   private:
    std::optional<OutputFile> file_;
    log::Recurring problems_;
  };

  CensusOptions for_own_share(CensusOptions options);
  void add_readings(Snapshot& snapshot);
  void tell(const NodeState& state);

  const JobOptions& options_;
  std::optional<std::string> advisory_cgroup_;
  bool attached_;
  std::optional<BlameFeed> stacks_;
  LiveSource source_;
  Monitor monitor_{source_};
  const CommandJob& job_ = monitor_.analyzer().follow_command();
  OptionalOutput summary_;
  OptionalOutput folded_;
  StepShare step_;
  Rescuer rescuer_;
  CensusSchedule censuses_;
  MessagePlanner planner_{true};
  NoticePlanner notices_;
  std::optional<Notifier> notifier_;
  bool is_finishing_ = false;
  bool is_outdated_ = true;  // the summary file, which may at first be an earlier job's
};

}  // namespace oomcast
