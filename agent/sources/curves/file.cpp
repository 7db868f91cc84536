// Defines read_curve: opens a log, or finds one in a folder.
#include "agent/base/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/sources/curves/columns.h"
#include "agent/sources/curves/curve.h"

namespace oomcast::curves {
namespace {

namespace fs = std::filesystem;

// A pipe cannot be read twice, so its content is kept.
Result<LoggedCurve> read_pipe(int fd, std::string_view name, const Options& options) {
  auto bytes = read_all(fd, kLargestInMemory + 1);
  if (!bytes) return tl::unexpected(bytes.error());
  if (bytes->size() > kLargestInMemory) {
    return fail("it is larger than " + format_bytes(kLargestInMemory),
                "give a .wandb or event file by its name; of text, keep fewer columns or rows");
  }
  std::istringstream log(std::move(*bytes));
  return parse_curve(log, name, options);
}

Result<LoggedCurve> read_log_file(const fs::path& path, const Options& options) {
  const std::string name = path.filename();
  std::error_code ignored;
  Result<LoggedCurve> curve;
  if (fs::is_regular_file(path, ignored)) {
    std::ifstream log(path, std::ios::binary);
    if (!log) return fail_errno(path.string(), errno);
    curve = parse_curve(log, name, options);
  } else {
    const Fd pipe(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!pipe) return fail_errno(path.string(), errno);
    curve = read_pipe(pipe.get(), name, options);
  }
  if (!curve) return fail_in(path.string(), curve.error());
  return curve;
}

struct FoundLog {
  int kind = 0;       // higher for a format that says more
  std::string began;  // from the name, since a copy loses the time of the last change
  fs::file_time_type changed;
  fs::path path;

  auto operator<=>(const FoundLog&) const = default;
};

std::optional<FoundLog> log_at(const fs::path& path) {
  const std::string name = path.filename();
  const std::string folder = path.parent_path().filename();
  // wandb/run-20260301_100000-ID/run-ID.wandb, and events.out.tfevents.UNIX_TIME.HOST
  if (name.ends_with(".wandb") || name == "wandb-events.jsonl")
    return FoundLog{3, folder.substr(std::min(folder.find("run-"), folder.size()))};
  if (const size_t at = name.find("tfevents."); at != std::string::npos)
    return FoundLog{2, name.substr(at, name.find('.', at + 9) - at)};
  if (name.starts_with("debug") && has_substring(path.string(), "wandb")) return std::nullopt;
  const bool is_text =
      std::ranges::count(split(".csv .tsv .jsonl .log .txt .out .dat", ' '), path.extension()) > 0;
  if (is_text || name == "result.json" || name.starts_with("system_memory_usage_"))
    return FoundLog{1};
  return std::nullopt;
}

// The best format first, and of each the latest run first.
Result<std::vector<FoundLog>> logs_in(const fs::path& folder) {
  constexpr size_t kMostEntries = 100'000;
  std::vector<FoundLog> logs;
  std::error_code error;
  std::error_code ignored;
  size_t entries = 0;
  fs::recursive_directory_iterator it(folder, fs::directory_options::skip_permission_denied, error);
  for (; !error && it != fs::end(it); it.increment(error)) {
    if (++entries > kMostEntries)
      return fail(folder.string() + " holds over 100,000 files", "give the log or its own folder");
    if (it->path().filename().string().starts_with('.')) it.disable_recursion_pending();
    auto log = log_at(it->path());
    if (!log || !it->is_regular_file(ignored)) continue;
    logs.push_back({log->kind, log->began, it->last_write_time(ignored), it->path()});
  }
  if (error) return fail_errno("cannot read " + folder.string(), error.value());
  std::ranges::sort(logs, std::greater());
  return logs;
}

Result<LoggedCurve> read_log_folder(const fs::path& folder, const Options& options) {
  const auto logs = logs_in(folder);
  if (!logs) return tl::unexpected(logs.error());
  if (logs->empty()) {
    return fail(folder.string() + " holds no .wandb file, event file, table or text log",
                "give the log's own name");
  }
  const auto name_of = [&](const FoundLog& log) { return log.path.lexically_relative(folder); };
  std::optional<Error> first_error;
  for (auto log = logs->begin(); log != logs->end(); ++log) {
    auto curve = read_log_file(log->path, options);
    if (!curve && curve.error().code == kNoCurve) {
      if (!first_error) first_error = curve.error();
      continue;
    }
    if (!curve) return curve;
    std::vector<std::string> later;
    std::vector<std::string> earlier;
    for (auto other = logs->begin(); other != logs->end(); ++other) {
      if (other != log && other->kind == log->kind)
        (other < log ? later : earlier).push_back(name_of(*other));
    }
    std::string note = fmt::format("The file is {}.", quote(name_of(*log).string()));
    if (!later.empty()) note += fmt::format(" No curve is in the later {}.", quote_list(later, 1));
    if (!earlier.empty()) {
      note += fmt::format(" For an earlier run or another rank, name its file: {}.",
                          quote_list(earlier, 1));
    }
    curve->origin.notes.insert(curve->origin.notes.begin(), note);
    return curve;
  }
  if (logs->size() == 1) return tl::unexpected(first_error.value_or(Error{}));
  return fail_in(fmt::format("none of the {} logs in the folder holds a memory curve; the first",
                             logs->size()),
                 first_error.value_or(Error{}));
}

}  // namespace

Result<LoggedCurve> read_curve(const std::string& path, const Options& options) {
  std::error_code ignored;
  if (path != "-")
    return (fs::is_directory(path, ignored) ? read_log_folder : read_log_file)(path, options);
  auto curve = read_pipe(STDIN_FILENO, "stdin", options);
  if (!curve) return fail_in("standard input", curve.error());
  return curve;
}

}  // namespace oomcast::curves
