#include "agent/sources/killers/settings.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "agent/base/units.h"

namespace oomcast {
namespace {

// The lines of a file, without their comments.
std::vector<std::string_view> settings_in(std::string_view text) {
  std::vector<std::string_view> lines = split(text, '\n');
  for (std::string_view& line : lines) line = trim(line.substr(0, line.find('#')));
  return lines;
}

// "5%", "500Mi", "1G". Kubernetes' units without an i are powers of 1000.
std::optional<Amount> parse_quantity(std::string_view text) {
  const size_t unit_at = std::min(text.find_first_of("%kKMGT"), text.size());
  const auto number = parse_number<double>(text.substr(0, unit_at));
  if (!number || !std::isfinite(*number)) return std::nullopt;
  if (text.ends_with('%'))
    return Amount{.share = *number < 100 ? *number / 100 : 0};  // 100% is off
  const char unit = unit_at < text.size() ? static_cast<char>(std::toupper(text[unit_at])) : ' ';
  const auto power = static_cast<double>(std::string_view(" KMGT").find(unit));
  return Amount{.bytes = *number * std::pow(text.ends_with('i') ? 1024 : 1000, power)};
}

constexpr std::string_view kSignal = "memory.available";

// The quantity after the first kSignal.
std::optional<Amount> threshold_in(std::string_view text) {
  const size_t at = text.find(kSignal);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(std::min(text.find_first_not_of("<:\"' ", at + kSignal.size()), text.size()));
  return parse_quantity(text.substr(0, text.find_first_of(",\"'} \r\n")));
}

// The text of a value in YAML or JSON: up to its closing bracket, or to the next line that starts a
// key. Empty if the key is absent.
std::string value_in(std::string_view config, std::string_view key) {
  std::string text;
  for (const std::string_view line : split(config, '\n'))
    text.append(line.substr(0, line.find('#'))) += '\n';
  for (size_t at = 0; (at = text.find(key, at)) != std::string::npos;) {
    at += key.size();
    if (text[at] != ':' && text[at] != '"') continue;
    at = text.find_first_not_of("\": ", at);
    size_t end = at;
    while (end < text.size() && text[end] != '}' && text[end] != ']' &&
           (text[end] != '\n' || std::isalpha(static_cast<unsigned char>(text[end + 1])) == 0))
      ++end;
    const std::string value(trim(text.substr(at, end - at)));
    return value.empty() || value.starts_with("null") ? "null" : value;
  }
  return "";
}

// A file replaces a threshold only if its map names the signal, or is null.
void merge_threshold(std::optional<Amount>& threshold, const std::string& map) {
  if (map == "null") threshold.reset();
  if (has_substring(map, kSignal)) threshold = threshold_in(map);
}

}  // namespace

double Amount::of(double total) const {
  return std::clamp(std::min(share.value_or(1) * total, bytes.value_or(total)), 0.0,
                    std::max(total, 0.0));
}

std::optional<Amount> parse_ray(const Environment& raylet) {
  if (raylet.number("RAY_memory_monitor_refresh_ms") == 0) return std::nullopt;
  return Amount{1 - raylet.number<double>("RAY_memory_usage_threshold").value_or(0.95),
                raylet.number<double>("RAY_min_memory_free_bytes")};
}

// Each of its options is "TERM[,KILL]", and the first figure is the sooner.
std::optional<EarlyoomSettings> parse_earlyoom(std::string_view cmdline) {
  const auto words = split(cmdline, '\0');
  EarlyoomSettings settings;
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i] == "--dryrun") return std::nullopt;
    const size_t at = words[i].find_first_not_of("kingdvp", 1);  // the options without a value
    if (!words[i].starts_with('-') || at == std::string_view::npos ||
        !has_substring("mMsS", words[i].substr(at, 1)))
      continue;
    const char option = words[i][at];
    std::string_view value = words[i].substr(at + 1);
    if (value.empty() && i + 1 < words.size()) value = words[++i];
    const auto number = parse_number<double>(value.substr(0, value.find(',')));
    if (!number || !std::isfinite(*number)) continue;
    Amount& amount = option == 'm' || option == 'M' ? settings.memory : settings.swap;
    option == 'm' || option == 's' ? amount.share = *number / 100 : amount.bytes = *number * 1024;
  }
  for (Amount* amount : {&settings.memory, &settings.swap}) {
    if (!amount->share && !amount->bytes) amount->share = 0.1;
  }
  return settings;
}

std::optional<std::string_view> flag_value(std::string_view cmdline, std::string_view name) {
  const auto words = split(cmdline, '\0');
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i] == name && i + 1 < words.size()) return words[i + 1];
    if (words[i].starts_with(name) && words[i].substr(name.size()).starts_with('='))
      return words[i].substr(name.size() + 1);
  }
  return std::nullopt;
}

std::optional<int32_t> parse_release(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  text.remove_prefix(std::min(text.find_first_of(kDigits), text.size()));
  const auto parts = split(text, '.');
  if (parts.size() < 3) return std::nullopt;
  int32_t release = 0;
  for (const std::string_view part : std::span(parts).first(3)) {
    const auto number = parse_number<uint8_t>(part.substr(0, part.find_first_not_of(kDigits)));
    if (!number) return std::nullopt;
    release = 100 * release + *number;
  }
  return release;
}

// The default is filled in after --config and before the drop-in files. A flag replaces a whole
// map.
KubeletSettings parse_kubelet(std::string_view cmdline, std::string_view config,
                              std::span<const std::string> drop_ins) {
  KubeletSettings settings;
  const auto merge = [&](std::string_view file) {
    merge_threshold(settings.hard, value_in(file, "evictionHard"));
    merge_threshold(settings.soft, value_in(file, "evictionSoft"));
    if (const std::string levels = value_in(file, "enforceNodeAllocatable"); !levels.empty())
      settings.limits_pods = levels == "null" || has_substring(levels, "pods");
  };
  merge(config);
  if (const std::string hard = value_in(config, "evictionHard");
      !settings.hard && (hard.empty() || hard == "null" ||
                         value_in(config, "mergeDefaultEvictionSettings").starts_with("true")))
    settings.hard = {.bytes = 100 * kMiB};
  std::ranges::for_each(drop_ins, merge);

  if (const auto hard = flag_value(cmdline, "--eviction-hard")) settings.hard = threshold_in(*hard);
  if (const auto soft = flag_value(cmdline, "--eviction-soft")) settings.soft = threshold_in(*soft);
  if (const auto levels = flag_value(cmdline, "--enforce-node-allocatable"))
    settings.limits_pods = has_substring(*levels, "pods");
  return settings;
}

std::optional<SlurmMeasure> parse_slurm(std::string_view config) {
  const std::string lower = lower_case(config);
  std::string_view parameters;
  std::string_view plugin;
  for (const std::string_view line : settings_in(lower)) {
    if (line.starts_with("jobacctgatherparams")) parameters = line;
    if (line.starts_with("jobacctgathertype")) plugin = line;
  }
  const bool from_cgroup = has_substring(plugin, "cgroup");
  if (!has_substring(parameters, "overmemorykill") ||
      (!from_cgroup && !has_substring(plugin, "linux")))
    return std::nullopt;
  if (from_cgroup) {
    return has_substring(parameters, "no_file_cache") ? SlurmMeasure::cgroup_no_file_cache
                                                      : SlurmMeasure::cgroup;
  }
  if (has_substring(parameters, "usepss")) return SlurmMeasure::proportional;
  return has_substring(parameters, "noshare") ? SlurmMeasure::anonymous : SlurmMeasure::rss;
}

}  // namespace oomcast
