// What the name of a column says of its figures.
#pragma once

#include "agent/sources/curves/numbers.h"
#include "agent/sources/curves/table.h"
#include "agent/sources/curves/times.h"

namespace oomcast::curves {

// The column of a text log whose lines have a clock time and no year.
inline constexpr std::string_view kTimeOfDay = "time of day";

// The runs of letters in a name, in lower case. "%" is a word too.
std::vector<std::string> words_of(std::string_view name);

// `list` is set apart by spaces.
bool has_word(std::string_view name, std::string_view list);

// The name without a run's name or labels, since those can hold any word.
std::string metric_of(std::string_view name);

// A metric that a well-known tool writes.
struct KnownMetric {
  std::string_view name;  // the end of a metric's name, in lower case and with "." for "/"
  std::string_view unit;
  std::string_view note;
};
const KnownMetric* known_metric(std::string_view name);
size_t rank_of(const KnownMetric* known);  // lower for the preferred, and highest for null

// These take a metric, or a word of a text log.
bool is_memory_name(std::string_view metric);
bool is_other_figure(std::string_view metric);  // not the job's RAM, or not its use
bool names_gpu(std::string_view metric);
bool names_host(std::string_view metric);
bool names_process(std::string_view metric);  // "rank", "pid", "host"
bool names_counter(std::string_view metric);  // "step", "epoch", and also "step_time"

std::optional<TimeUnit> time_unit_of(const Column& column);
std::optional<MemoryUnit> memory_unit_of(const Column& column);

}  // namespace oomcast::curves
