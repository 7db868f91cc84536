#include "agent/launch/output_names.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "agent/base/log.h"
#include "agent/base/text.h"

namespace oomcast {
namespace {

namespace fs = std::filesystem;

std::optional<int64_t> number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? std::nullopt : parse_number<int64_t>(text);
}

std::string with_tag(fs::path path, const std::string& tag) {
  const std::string extension = path.extension();
  return path.replace_extension().string() + "-" + tag + extension;
}

std::vector<std::string> candidate_paths(const std::string& pattern, const std::string& extension) {
  const auto job = number_in("SLURM_JOB_ID");
  // A batch script has SLURM_NTASKS too, but runs once; only a step has SLURM_STEP_NUM_TASKS.
  const auto task =
      number_in("SLURM_STEP_NUM_TASKS").value_or(1) > 1 ? number_in("SLURM_PROCID") : std::nullopt;
  const std::map<char, std::string> fills{{'h', short_host_name()},
                                          {'j', std::to_string(job.value_or(0))},
                                          {'t', std::to_string(task.value_or(0))},
                                          {'p', std::to_string(getpid())},
                                          {'%', "%"}};
  std::string path;
  bool differs_by_task = false;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const auto fill = pattern[i] == '%' ? fills.find(pattern[i + 1]) : fills.end();
    if (fill == fills.end()) {
      path += pattern[i];
      continue;
    }
    path += fill->second;
    differs_by_task = differs_by_task || fill->first == 'h' || fill->first == 't';
    ++i;
  }
  const std::string own = fills.at('h') + "-" + fills.at('p');
  std::error_code ignored;
  if (path.ends_with('/') || fs::is_directory(path, ignored))
    return {fs::path(path) / ("oomcast-" + (job ? fills.at('j') + "-" : "") + own + extension)};
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored))
    return {path};  // /dev/stdout
  // Not every shared file system has locks, so each task gets a name of its own.
  if (task && !differs_by_task) path = with_tag(path, fills.at('h') + "-" + fills.at('t'));
  return {path, with_tag(path, own)};
}

}  // namespace

std::string short_host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  std::ranges::replace(name, '/', '_');
  const std::string host = name.data();
  return host.substr(0, host.find('.'));
}

void open_output(const std::string& pattern, const std::string& extension,
                 const std::function<Result<>(const std::string&)>& open) {
  if (pattern.empty()) return;
  for (const std::string& path : candidate_paths(pattern, extension)) {
    std::error_code ignored;
    if (pattern.ends_with('/')) create_directories(fs::path(path).parent_path(), ignored);
    const Result<> opened = open(path);
    if (!opened && opened.error().code == EWOULDBLOCK) continue;
    if (!opened) log::warning(opened.error().cause + "; oomcast goes on without that file");
    if (opened && path != pattern) log::info("writing " + path);
    return;
  }
}

}  // namespace oomcast
