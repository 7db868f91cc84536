#include "agent/sources/curves/meaning.h"

#include <fmt/core.h>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/sources/curves/columns.h"
#include "agent/sources/curves/names.h"

namespace oomcast::curves {
namespace {

// W&B's column of the same run and node as `column`. `metric` is what follows "system".
const Column* wandb_sibling(const Table& table, const Column& column, std::string_view metric) {
  const KnownMetric* known = known_metric(column.name);
  if (known == nullptr) return nullptr;
  const std::string_view own = known->name.substr(known->name.starts_with("system.") ? 7 : 0);
  std::string name = lower_case(column.name);
  const size_t at = name.rfind(own);
  if (at == std::string::npos) return nullptr;
  name.replace(at, own.size(), metric);
  for (const Column& other : table.columns) {
    if (other.count > 0 && lower_case(other.name) == name) return &other;
  }
  return nullptr;
}

// W&B logs the RSS in MiB and as a percentage, so their ratio is what its percentages are of. Older
// versions round the percentage to two decimals, but log the host's available memory to match it.
std::optional<double> wandb_total(const Table& table, const Column& column) {
  const Column* rss = wandb_sibling(table, column, "proc.memory.rssmb");
  const Column* share = wandb_sibling(table, column, "proc.memory.percent");
  if (rss != nullptr && share != nullptr && rss->count == share->count && rss->peak > 0 &&
      share->peak > 0 && (share->peak >= 5 || share->first[0].size() > 6))
    return rss->peak * kMiB * 100 / share->peak;
  const Column* available = wandb_sibling(table, column, "proc.memory.availablemb");
  const Column* used = wandb_sibling(table, column, "memory");
  if (available == nullptr || used == nullptr || available->count != used->count)
    return std::nullopt;
  const double mib = parse_number<double>(available->first[0]).value_or(0);
  const double percent = parse_number<double>(used->first[0]).value_or(100);
  if (mib > 0 && percent < 95) return mib * kMiB * 100 / (100 - percent);
  return std::nullopt;
}

// From version 0.27, W&B's percentages are of the memory.max of the job's own cgroup, if that is
// set under cgroup v2. Its memory_percent is then memory.current, with the page cache.
void explain_wandb_percent(const Table& table, const Column& column, std::string_view metric,
                           Meaning& meaning) {
  constexpr double kLeastTotal = 1 << 20, kMostTotal = 0x1p56;
  meaning.total = wandb_total(table, column);
  if (meaning.total < kLeastTotal || meaning.total > kMostTotal) meaning.total.reset();
  const bool is_compared = meaning.total && table.host_bytes;
  meaning.may_be_of_cgroup =
      is_compared ? *meaning.total < 0.99 * *table.host_bytes
                  : !table.percent_is_of_host && wandb_sibling(table, column, "memory") == nullptr;
  const std::string size = meaning.total ? fmt::format(" ({})", format_bytes(*meaning.total)) : "";
  const bool is_own = metric.starts_with("proc.");
  if (!meaning.may_be_of_cgroup) {
    meaning.notes.push_back(fmt::format("This is a share of the host's memory{}{}.", size,
                                        is_own ? "" : ", and includes other jobs"));
    return;
  }
  meaning.notes.push_back(
      (is_compared ? fmt::format("This is a share of the cgroup's limit{}.", size)
                   : fmt::format("This is a share of the host's memory, or from W&B 0.27 of the "
                                 "cgroup's limit where there is one{}.",
                                 size)) +
      (is_own ? ""
              : " Under a limit it includes the page cache, which the kernel reclaims before it "
                "kills, so a healthy job can stand near 100%."));
}

// The main process can be level while its workers fill the machine.
void compare_with_wandb_percent(const Table& table, const Column& rss, Meaning& meaning) {
  constexpr double kNearlyFull = 90;
  for (const std::string_view metric : {"memory_percent", "memory"}) {
    const Column* all = wandb_sibling(table, rss, metric);
    if (all == nullptr || all->peak < kNearlyFull) continue;
    meaning.notes.push_back(
        fmt::format("{}, which counts all processes, reached {:.3g}%. --limit 100% reads that.",
                    quote(all->name), all->peak));
  }
}

}  // namespace

Meaning meaning_of(const Table& table, size_t time_column, size_t memory_column) {
  const Column& column = table.columns[memory_column];
  const KnownMetric* known = known_metric(column.name);
  const std::string_view metric = known != nullptr ? known->name : "";
  Meaning meaning;
  if (!column.note.empty() || (known != nullptr && !known->note.empty()))
    meaning.notes.push_back(column.note.empty() ? std::string(known->note) : column.note);
  if (const std::string& note = table.columns[time_column].note; !note.empty())
    meaning.notes.push_back(note);
  if (metric == "proc.memory.rssmb") {
    compare_with_wandb_percent(table, column, meaning);
  } else if (metric.starts_with("system.memory") || metric == "proc.memory.percent") {
    explain_wandb_percent(table, column, metric, meaning);
    const Column* rss = wandb_sibling(table, column, "proc.memory.rssmb");
    if (rss != nullptr && rss->is_passed_over && !column.is_passed_over)
      meaning.notes.push_back(fmt::format("{} was passed over. {}", quote(rss->name), rss->note));
  }
  if (!table.is_mixed) return meaning;
  if (!names_host(column.name))
    meaning.notes.emplace_back("The name does not say that this is RAM, and not a GPU's memory.");
  Indices others = memory_columns(table, time_column);
  std::erase_if(others, [&](size_t i) {
    const Column& other = table.columns[i];
    return i == memory_column || other.name.starts_with("system.") ||
           (!memory_unit_of(other) && !memory_unit(split_suffix(other.first[0]).second));
  });
  if (!others.empty()) {
    meaning.notes.push_back(fmt::format("The job also logged {}, which --column reads.",
                                        quote_list(names_of(table, others), 5)));
  }
  return meaning;
}

}  // namespace oomcast::curves
