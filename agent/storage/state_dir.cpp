#include "agent/storage/state_dir.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "agent/base/log.h"
#include "agent/base/text.h"
#include "agent/storage/history_payload.h"
#include "agent/storage/layout.h"
#include "agent/storage/privacy.h"

namespace oomcast {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kReports = "kills";
constexpr std::string_view kHistory = "analysis.state";
constexpr std::string_view kJobs = "jobs.state";
constexpr std::string_view kLock = "lock";
constexpr std::string_view kToken = "token";

using BootAndHistory = std::tuple<std::string, std::string>;

std::vector<fs::path> list(const fs::path& folder, std::string_view suffix) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    if (it->path().extension() == suffix) paths.push_back(it->path());
  }
  std::ranges::sort(paths);
  return paths;
}

Result<> save_value(const fs::path& path, const FileFormat& format, const auto& value) {
  const auto frame = FramePacker().pack({true, encode(value)}, /*ends_run=*/true);
  if (!frame) return tl::unexpected(frame.error());
  return write_file_atomically(path, format.header() + *frame);
}

// A T with no content if there is no such file.
template <typename T>
Result<T> load_value(const fs::path& path, const FileFormat& format) {
  auto reader = FrameReader::open(path, format);
  if (!reader && reader.error().code == ENOENT) return T();
  if (!reader) return tl::unexpected(reader.error());
  const auto frame = reader->next();
  if (!frame) return tl::unexpected(frame.error());
  const std::optional<Frame>& found = *frame;
  if (!found) return fail(reader->place() + ": damaged: the file is cut short");
  auto value = decode<T>(found->payload);
  if (!value) return fail_in(reader->place() + ": damaged", value.error());
  return value;
}

fs::path set_aside_unreadable(const fs::path& path) {
  fs::path aside = path.string() + ".unreadable";
  std::error_code ignored;
  fs::rename(path, aside, ignored);
  return aside;
}

// The folder itself keeps its mode if it holds anything else, as /tmp or a project's folder does.
void make_state_private(const fs::path& root) {
  bool holds_only_state = true;
  std::error_code error;
  for (fs::directory_iterator it(root, error), end; !error && it != end; it.increment(error)) {
    const std::string name = it->path().filename();
    const bool is_state = name == kReports || name == kLock || name == kToken ||
                          name.starts_with(kHistory) || name.starts_with(kJobs);
    if (is_state && !it->is_symlink(error)) make_private(it->path());
    holds_only_state = holds_only_state && is_state;
  }
  for (const fs::path& report : list(root / kReports, ".json")) {
    if (!fs::is_symlink(report, error)) make_private(report);
  }
  if (holds_only_state &&
      (fs::status(root, error).permissions() & fs::perms::sticky_bit) == fs::perms::none)
    make_private(root);
}

}  // namespace

Result<SavedJobs> load_jobs(const fs::path& state_dir) {
  return load_value<SavedJobs>(state_dir / kJobs, kJobsFormat);
}

Result<StateDir> StateDir::open(const fs::path& root) {
  const std::string what = "cannot use the state directory " + root.string();
  const std::string fix = "make it writable, or give --state-dir another";
  std::error_code error;
  fs::create_directories(root / kReports, error);
  if (error) return fail_errno(what, error.value(), fix);
  Fd lock(::open((root / kLock).c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock) return fail_errno(what, errno, fix);
  for (const fs::path& folder : {root, root / kReports}) {
    if (faccessat(AT_FDCWD, folder.c_str(), W_OK, AT_EACCESS) != 0) {
      return fail_errno(what, errno, fix);
    }
  }
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return fail_errno(what, errno, "put it on a local file system");
    return fail("another agent is using the state directory " + root.string(),
                "stop it, or give --state-dir another");
  }
  for (const fs::path& partial : list(root / kReports, kPartialSuffix)) fs::remove(partial, error);
  make_state_private(root);
  return StateDir(root, std::move(lock));
}

fs::path StateDir::token_path() const {
  return root_ / kToken;
}

Result<std::string> StateDir::token() const {
  const auto stored = read_file(token_path());
  if (stored && !trim(*stored).empty()) return std::string(trim(*stored));
  if (!stored && stored.error().code != ENOENT) return tl::unexpected(stored.error());
  std::array<uint8_t, 32> random{};
  if (getentropy(random.data(), random.size()) != 0) return fail_errno("no random bytes", errno);
  std::string token = fmt::format("{:02x}", fmt::join(random, ""));
  if (const auto written = write_file_atomically(token_path(), token + "\n"); !written) {
    log::warning(written.error().cause +
                 "; until a restart stores a token, only callers on this node are answered");
  }
  return token;
}

fs::path StateDir::report_path(const std::string& id) const {
  return root_ / kReports / (id + ".json");
}

std::vector<std::string> StateDir::report_ids() const {
  std::vector<std::string> ids;
  for (const fs::path& path : list(root_ / kReports, ".json")) ids.push_back(path.stem());
  return ids;
}

Result<> StateDir::write_report(const std::string& id, std::string_view json) const {
  std::error_code ignored;
  fs::create_directories(root_ / kReports, ignored);  // in case someone cleared it out
  return write_file_atomically(report_path(id), json);
}

void StateDir::remove_report(const std::string& id) const {
  std::error_code ignored;
  fs::remove(report_path(id), ignored);
}

Result<> StateDir::save_history(const std::string& boot_id, const SavedHistory& history) const {
  return save_value(root_ / kHistory, kStateFormat,
                    BootAndHistory{boot_id, encode_history(history)});
}

Result<std::optional<SavedHistory>> StateDir::load_history(const std::string& boot_id) const {
  const auto saved = load_value<BootAndHistory>(root_ / kHistory, kStateFormat);
  if (!saved) return tl::unexpected(saved.error());
  if (get<0>(*saved) != boot_id || get<1>(*saved).empty()) return std::nullopt;
  auto history = decode_history(get<1>(*saved));
  if (!history) return fail_in((root_ / kHistory).string() + ": damaged", history.error());
  return std::move(*history);
}

Result<> StateDir::save_jobs(const SavedJobs& jobs) const {
  return save_value(root_ / kJobs, kJobsFormat, jobs);
}

fs::path StateDir::set_history_aside() const {
  return set_aside_unreadable(root_ / kHistory);
}

fs::path StateDir::set_jobs_aside() const {
  return set_aside_unreadable(root_ / kJobs);
}

}  // namespace oomcast
