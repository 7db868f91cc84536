#include "agent/storage/rotation.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <span>

namespace oomcast {
namespace {

namespace fs = std::filesystem;

Result<> append_runs(int from, std::span<const RunExtent> runs, RecordingFile& to) {
  for (const RunExtent& run : runs) {
    const auto begin = static_cast<uint64_t>(lseek(to.fd.get(), 0, SEEK_CUR));
    for (auto at = static_cast<off_t>(run.begin); at < static_cast<off_t>(run.end);) {
      const ssize_t copied =
          copy_file_range(from, &at, to.fd.get(), nullptr, run.end - static_cast<uint64_t>(at), 0);
      if (copied == 0) return fail("the file was cut short by another program");
      if (copied < 0 && errno != EINTR) return fail_errno("cannot copy", errno);
    }
    to.runs.push_back({begin, begin + run.size(), run.has_kill});
  }
  return {};
}

Result<RecordingFile> copy_runs(int from, const std::vector<RunExtent>& runs,
                                const std::string& header, const fs::path& path) {
  auto partial = create_partial(path, O_RDWR);
  if (!partial) return fail_in(path.string() + std::string(kPartialSuffix), partial.error());
  RecordingFile copy{std::move(*partial)};
  const auto written =
      write_all(copy.fd.get(), header).and_then([&] { return append_runs(from, runs, copy); });
  if (!written) return tl::unexpected(written.error());
  if (fsync(copy.fd.get()) != 0) return fail_errno("cannot sync", errno);
  return copy;
}

}  // namespace

std::vector<RunExtent> runs_to_keep(const std::vector<RunExtent>& runs, uint64_t limit) {
  std::vector<bool> kept(runs.size());
  uint64_t total = 0;
  const auto keep_newest = [&](uint64_t room, const auto& wanted) {
    for (size_t i = runs.size(); i-- > 0;) {
      if (kept[i] || !wanted(i)) continue;
      if (total + runs[i].size() > room) return;
      kept[i] = true;
      total += runs[i].size();
    }
  };
  const uint64_t room = limit / 4 * 3;
  keep_newest(limit / 8, [](size_t) { return true; });
  keep_newest(room, [&](size_t i) { return runs[i].has_kill; });
  keep_newest(room, [](size_t i) { return i == 0; });
  keep_newest(room,
              [&](size_t i) { return i + 1 < runs.size() && runs[i + 1].has_kill && kept[i + 1]; });
  keep_newest(room, [](size_t) { return true; });
  std::vector<RunExtent> chosen;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (kept[i]) chosen.push_back(runs[i]);
  }
  return chosen;
}

// Where no thread can be started, std::async leaves the copy to finish().
Rotation::Rotation(fs::path path, const RecordingFile& file, std::string header, uint64_t limit)
    : path_(std::move(path)),
      partial_(path_.string() + std::string(kPartialSuffix)),
      runs_at_start_(file.runs.size()),
      copy_(std::async(copy_runs, file.fd.get(), runs_to_keep(file.runs, limit), std::move(header),
                       path_)) {}

Rotation::~Rotation() {
  if (copy_.valid()) copy_.wait();
  unlink(partial_.c_str());
}

bool Rotation::is_ready() const {
  return copy_.wait_for(std::chrono::seconds(0)) != std::future_status::timeout;
}

Result<> Rotation::finish(RecordingFile& file) {
  auto copy = copy_.get();
  if (!copy) return tl::unexpected(copy.error());
  if (auto added = append_runs(file.fd.get(), std::span(file.runs).subspan(runs_at_start_), *copy);
      !added)
    return added;
  std::error_code ignored;
  if (fs::exists(path_, ignored) && !is_same_file(path_, file.fd.get()))
    return fail("another file has taken the recording's name");
  if (rename(partial_.c_str(), path_.c_str()) != 0) return fail_errno("cannot replace", errno);
  file = std::move(*copy);
  return {};
}

}  // namespace oomcast
