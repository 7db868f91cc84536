// The agent's state directory: kill reports, the saved history, the jobs, and the lock on them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "agent/model/job_record.h"
#include "agent/model/saved_history.h"
#include "agent/storage/frames.h"

namespace oomcast {

inline constexpr FileFormat kStateFormat{"OOMCASTS", 3, "state file"};
inline constexpr FileFormat kJobsFormat{"OOMCASTJ", 2, "list of jobs"};

// Takes no lock, so it can be read while an agent runs. Empty if no job has been saved.
Result<SavedJobs> load_jobs(const std::filesystem::path& state_dir);

class StateDir {
 public:
  // Creates the directory, proves that it is writable, locks it, and closes what it holds to other
  // users. Call make_new_files_private() first.
  static Result<StateDir> open(const std::filesystem::path& root);

  // The port's bearer token. The first call in a new directory makes a random one.
  [[nodiscard]] Result<std::string> token() const;
  [[nodiscard]] std::filesystem::path token_path() const;

  [[nodiscard]] std::filesystem::path report_path(const std::string& id) const;
  [[nodiscard]] std::vector<std::string> report_ids() const;  // oldest first
  Result<> write_report(const std::string& id, std::string_view json) const;
  void remove_report(const std::string& id) const;

  Result<> save_history(const std::string& boot_id, const SavedHistory& history) const;
  // Empty if there is none, or it is from another boot, whose clock and PIDs mean nothing now.
  [[nodiscard]] Result<std::optional<SavedHistory>> load_history(const std::string& boot_id) const;
  Result<> save_jobs(const SavedJobs& jobs) const;
  [[nodiscard]] const std::filesystem::path& root() const { return root_; }

  // These move an unreadable file out of the way of the next save, and return its new path.
  std::filesystem::path set_history_aside() const;
  std::filesystem::path set_jobs_aside() const;

 private:
  StateDir(std::filesystem::path root, Fd lock) : root_(std::move(root)), lock_(std::move(lock)) {}

  std::filesystem::path root_;
  Fd lock_;
};

}  // namespace oomcast
