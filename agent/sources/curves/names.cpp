#include "agent/sources/curves/names.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "agent/base/text.h"
#include "agent/base/units.h"

namespace oomcast::curves {
namespace {

constexpr std::string_view kOneProcess =
    "By default W&B logs this for the main process alone. Workers and other ranks count against "
    "the same limit, so the job may have been closer to it.";

// The preferred first. The units are those in each tool's source.
constexpr std::array<KnownMetric, 10> kKnownMetrics{{
    {"container_memory_working_set_bytes", "bytes"},  // cAdvisor
    {"proc.memory.rssmb", "MiB", kOneProcess},        // W&B
    {"system.memory_percent", "%"},
    {"system.memory", "%"},  // in older versions
    {"proc.memory.percent", "%", kOneProcess},
    {"perf.ram_util_percent", "%"},            // Ray
    {"system_memory_usage_megabytes", "1e6"},  // MLflow
    {"system_memory_usage_percentage", "%"},
    {"container_memory_rss", "bytes"},
    {"container_memory_usage_bytes", "bytes",
     "This metric includes the page cache, which the kernel reclaims before it kills. "
     "container_memory_working_set_bytes is closer to what counts."},
}};

// This runs for each word of a text log, so it allocates nothing.
template <typename Test>
bool any_listed(std::string_view list, const Test& test) {
  for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    for (end = start; end < list.size() && list[end] != ' ';) ++end;
    if (test(list.substr(start, end - start))) return true;
  }
  return false;
}

bool has_part(std::string_view name, std::string_view list) {
  const std::string lower = lower_case(name);
  return any_listed(list, [&](std::string_view part) { return has_substring(lower, part); });
}

// The runs of the characters that `is_part` accepts.
std::vector<std::string> runs_of(std::string_view name, int (*is_part)(int)) {
  std::string spaced;
  for (const char c : lower_case(name))
    spaced += c == '%' ? " % " : std::string(1, is_part(static_cast<unsigned char>(c)) ? c : ' ');
  const auto words = split(spaced, ' ');
  return {words.begin(), words.end()};
}

// A unit is a word of its own, or ends a word for memory, as in "rssMB". So a pod's name such as
// "train-5d8kb" has none. A single letter is too often something else.
std::optional<MemoryUnit> unit_in_word(std::string_view word) {
  constexpr size_t kLongestUnit = 10;
  if (word.size() == 1 && word != "%") return std::nullopt;
  if (auto unit = memory_unit(word)) return unit;
  for (size_t size = std::min(word.size() - 1, kLongestUnit); size > 1; --size) {
    const std::string_view stem = word.substr(0, word.size() - size);
    if (word.ends_with('i') || !has_part(stem, "mem rss pss ram us anon heap size resident"))
      continue;
    if (auto unit = memory_unit(word.substr(stem.size()))) return unit;
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> words_of(std::string_view name) {
  return runs_of(name, std::isalpha);
}

bool has_word(std::string_view name, std::string_view list) {
  std::string spaced = lower_case(name);
  std::ranges::replace_if(
      spaced, [](char c) { return c < 'a' || c > 'z'; }, ' ');
  return any_listed(spaced, [&](std::string_view word) {
    return !word.empty() &&
           any_listed(list, [&](std::string_view listed) { return listed == word; });
  });
}

std::string metric_of(std::string_view name) {
  constexpr std::string_view kNameLabel = "__name__=\"";
  if (const size_t at = name.find(kNameLabel); at != std::string_view::npos) {
    name.remove_prefix(at + kNameLabel.size());
    return std::string(name.substr(0, name.find('"')));
  }
  name = name.substr(0, name.find("/l:"));  // W&B's label of a node
  std::string metric;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name[i] == '{') {
      i = std::min(name.find('}', i), name.size());
    } else if (name[i] == '=') {  // a label without braces, as a legend can have it
      metric.erase(metric.find_last_of(" ,(") + 1);
      i = std::min(name.find_first_of(" ,)", i), name.size()) - 1;
    } else {
      metric += name[i];
    }
  }
  const size_t dash = metric.rfind(" - ");  // W&B's exports have "RUN - METRIC"
  return std::string(
      trim(std::string_view(metric).substr(dash == std::string::npos ? 0 : dash + 3)));
}

const KnownMetric* known_metric(std::string_view name) {
  std::string dotted = "." + lower_case(metric_of(name));
  std::ranges::replace(dotted, '/', '.');
  const auto* found = std::ranges::find_if(kKnownMetrics, [&](const KnownMetric& known) {
    return dotted.ends_with("." + std::string(known.name));
  });
  return found == kKnownMetrics.end() ? nullptr : found;
}

size_t rank_of(const KnownMetric* known) {
  return known != nullptr ? static_cast<size_t>(known - kKnownMetrics.data())
                          : kKnownMetrics.size();
}

bool is_memory_name(std::string_view metric) {
  return !is_other_figure(metric) &&
         (has_part(metric, "mem rss") || has_word(metric, "ram uss pss anon resident") ||
          (has_word(metric, "used") && !has_word(metric, "time")));
}

bool is_other_figure(std::string_view metric) {
  const bool is_capacity = has_word(metric, "total") && !has_part(metric, "rss pss use");
  // DeepSpeed has psutil's name for the host's memory.
  if (metric == "CPU Virtual Memory used") return false;
  return is_capacity || names_gpu(metric) ||
         has_word(metric, "vms vsz num std config delta diff change increase") ||
         has_part(metric, "disk network swap virtual cache avail free limit request memtotal");
}

bool names_gpu(std::string_view metric) {
  return has_part(metric, "gpu vram cuda nvidia nvsmi") ||
         has_word(metric, "tpu xpu hbm allocated reserved");  // PyTorch's words for its pool
}

bool names_host(std::string_view metric) {
  return has_part(metric, "rss cpu host sys proc resident container") ||
         has_word(metric, "ram uss pss anon");
}

bool names_process(std::string_view metric) {
  // torchrun's --tee puts "[default0]" before the lines of rank 0.
  if (!has_word(metric,
                "rank pid process worker task default host hostname node pod container instance"))
    return false;
  const auto is_telling = [](auto& word) { return !has_word(word, "id name local global world"); };
  return std::ranges::count_if(words_of(metric), is_telling) == 1;
}

bool names_counter(std::string_view metric) {
  return has_part(metric, "step iter epoch batch episode") || has_word(metric, "tick kimg tokens");
}

std::optional<TimeUnit> time_unit_of(const Column& column) {
  std::optional<TimeUnit> last;
  for (const std::string& word : words_of(metric_of(column.name) + " " + column.unit)) {
    if (auto unit = time_unit(word)) last = unit;
  }
  return last;
}

std::optional<MemoryUnit> memory_unit_of(const Column& column) {
  // After "sum(METRIC_bytes) / 1024", the name's unit no longer holds.
  std::string compact = column.name;
  std::erase(compact, ' ');
  if (has_part(compact, "}/ }* _bytes/1 _bytes)/ })/ })*")) return std::nullopt;
  if (const KnownMetric* known = known_metric(column.name))
    return memory_unit_or_bytes(known->unit);
  auto words = runs_of(metric_of(column.name), std::isalnum);
  std::ranges::reverse(words);
  for (const std::string& word : words) {
    if (auto unit = unit_in_word(word)) return unit;
  }
  // Sizes in Prometheus are bytes. Only small figures can be the result of a division in the query.
  return memory_unit(column.name.ends_with('}') && column.peak >= kMiB ? "bytes" : column.unit);
}

}  // namespace oomcast::curves
