#include "agent/sources/curves/columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "agent/base/text.h"
#include "agent/sources/curves/names.h"

namespace oomcast::curves {
namespace {

// The preferred first. Timestamps come before a tool's own elapsed time, which restarts with a job.
constexpr std::array<std::string_view, 13> kKnownTimes{"seconds",
                                                       "_timestamp",
                                                       "timestamp",
                                                       "wall time",
                                                       "_runtime",
                                                       "relative time (wall)",
                                                       "relative time (process)",
                                                       "time_total_s",
                                                       "datetime",
                                                       kTimeOfDay,
                                                       "elapsed",
                                                       "time",
                                                       "date"};

// W&B exports the lowest and highest value of each point beside it.
bool is_wandb_bound(const Column& column) {
  const std::string name = lower_case(column.name);
  return name.ends_with("__min") || name.ends_with("__max");
}

Indices where(const Table& table, const std::function<bool(size_t, const Column&)>& test) {
  Indices found;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    if (test(i, table.columns[i])) found.push_back(i);
  }
  return found;
}

// The fullest first, since a message lists only a few.
std::string all_names(const Table& table) {
  Indices all = where(table, [](size_t, auto& c) { return !is_wandb_bound(c); });
  if (table.is_mixed)
    std::ranges::stable_sort(all, std::greater(), [&](size_t i) { return table.columns[i].count; });
  return quote_list(names_of(table, all));
}

// The columns whose name is `wanted`, in any case. Failing that, those whose name holds it.
Result<Indices> named(const Table& table, std::string_view wanted) {
  const std::string lower = lower_case(trim(wanted));
  Indices found = where(table, [&](size_t, auto& c) { return c.name == wanted; });
  if (found.empty())
    found = where(table, [&](size_t, auto& c) { return lower_case(c.name) == lower; });
  if (found.empty()) {
    found = where(table, [&](size_t, const Column& column) {
      return has_substring(lower_case(column.name), lower) &&
             is_wandb_bound(column) == is_wandb_bound({lower});
    });
  }
  if (!found.empty()) return found;
  return tl::unexpected(
      Error{"no column is named " + quote(wanted), "choose from " + all_names(table), kNoCurve});
}

// A column without figures is no rival. Nor is a remark now and then among a job's many figures.
void drop_sparse(const Table& table, Indices& candidates) {
  size_t most = 0;
  for (const size_t i : candidates) most = std::max(most, table.columns[i].count);
  const size_t fewest = std::max(std::min<size_t>(most, 1), table.is_mixed ? most / 10 : 0);
  std::erase_if(candidates, [&](size_t i) { return table.columns[i].count < fewest; });
}

// Of `candidates`, the one with the lowest rank.
Result<size_t> best(const Table& table, Indices candidates,
                    const std::function<size_t(const Column&)>& rank, std::string_view what,
                    std::string_view flag) {
  if (candidates.empty()) {
    return tl::unexpected(
        Error{fmt::format("no column is known to hold {}, among {}", what, all_names(table)),
              fmt::format("name one with {}", flag), kNoCurve});
  }
  const auto rank_at = [&](size_t i) { return rank(table.columns[i]); };
  const size_t lowest = rank_at(std::ranges::min(candidates, {}, rank_at));
  std::erase_if(candidates, [&](size_t i) { return rank_at(i) != lowest; });
  drop_sparse(table, candidates);
  if (candidates.size() == 1) return candidates.front();
  return fail(fmt::format("{} columns may hold {}: {}", candidates.size(), what,
                          quote_list(names_of(table, candidates))),
              fmt::format("give {} with a name, or with a part that only one name has", flag));
}

size_t time_rank(const Column& column) {
  return static_cast<size_t>(std::ranges::find(kKnownTimes, lower_case(metric_of(column.name))) -
                             kKnownTimes.begin());
}

// A column of the wanted kind, size or percent, comes first. Then one that a known tool wrote.
size_t memory_rank(const Column& column, bool prefer_percent) {
  auto unit = memory_unit(split_suffix(column.first[0]).second);
  if (!unit) unit = memory_unit_of(column);
  const bool suits =
      unit && unit->bytes.has_value() != prefer_percent && !is_other_figure(metric_of(column.name));
  return (suits ? 0 : rank_of(nullptr) + 1) + rank_of(known_metric(column.name));
}

}  // namespace

bool is_time_column(const Column& column) {
  const std::string metric = metric_of(column.name);
  if (time_rank(column) < kKnownTimes.size() || time_unit(metric)) return true;
  // "epoch_time" can be Unix time.
  return has_word(metric, "time timestamp date datetime elapsed runtime uptime t ts") &&
         !is_memory_name(metric) && (!names_counter(metric) || is_instant(column.first[0]));
}

Result<size_t> pick_time_column(const Table& table, std::string_view wanted,
                                const Indices& left_out) {
  if (table.time_column && wanted.empty()) return *table.time_column;
  const auto is_time = [&](size_t i, auto& column) {
    return !is_wandb_bound(column) && !column.is_passed_over && is_time_column(column) &&
           std::ranges::count(left_out, i) == 0;
  };
  Result<Indices> found = wanted.empty() ? where(table, is_time) : named(table, wanted);
  if (!found) return tl::unexpected(found.error());
  drop_sparse(table, *found);
  auto picked = best(table, *found, time_rank, "the time", "--time-column");
  if (found->empty()) picked.error().fix += ", or export the log against time and not steps";
  return picked;
}

Indices memory_columns(const Table& table, size_t time_column) {
  Indices found = where(table, [&](size_t i, const Column& column) {
    return i != time_column && !is_wandb_bound(column) && !column.is_passed_over;
  });
  // In a table of its own, a unit or labels can stand for the name, and the only column beside the
  // time needs no telling name. It must not have a wrong one.
  const bool is_alone = found.size() == 1;
  std::erase_if(found, [&](size_t i) {
    const Column& column = table.columns[i];
    const std::string metric = metric_of(column.name);
    if (is_memory_name(metric)) return false;
    return table.is_mixed || is_other_figure(metric) ||
           !(is_alone || column.name.ends_with('}') ||
             (words_of(metric).size() == 1 && memory_unit_of(column)));
  });
  return found;
}

Result<size_t> pick_memory_column(const Table& table, std::string_view wanted, size_t time_column,
                                  bool prefer_percent) {
  if (wanted.empty() && table.memory_column) return *table.memory_column;
  Result<Indices> found =
      wanted.empty() ? memory_columns(table, time_column) : named(table, wanted);
  if (!found) return tl::unexpected(found.error());
  std::erase(*found, time_column);
  const auto rank = [&](const Column& column) { return memory_rank(column, prefer_percent); };
  return best(table, *found, rank, "the memory in use", "--column");
}

Indices label_columns(const Table& table) {
  constexpr double kLargestPid = 1 << 22;
  constexpr size_t kMostLabels = 8;
  Indices found = where(table, [&](size_t, const Column& column) {
    // A column that is named after one process, such as "worker-0", holds that one's figures.
    if (column.name.find_first_of("0123456789") != std::string::npos ||
        (column.peak > kLargestPid && !has_word(column.name, "job run")) ||
        column.peak != std::floor(column.peak))
      return false;
    // A table in long form has a row for each series or metric at each time.
    return names_process(column.name) ||
           (!table.is_mixed && words_of(column.name).size() == 1 &&
            has_word(column.name, "series run job metric key tag name"));
  });
  found.resize(std::min(found.size(), kMostLabels));
  return found;
}

std::vector<std::string> names_of(const Table& table, const Indices& indices) {
  std::vector<std::string> names;
  names.reserve(indices.size());
  for (const size_t i : indices) names.push_back(table.columns[i].name);
  return names;
}

}  // namespace oomcast::curves
