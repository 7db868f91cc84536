// The answer to a Prometheus range query, from the HTTP API or from `promtool query range -o json`.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/sources/curves/readers.h"

namespace oomcast::curves {
namespace {

using Json = nlohmann::json;

// The whole document is parsed, which takes about ten times its size in memory.
constexpr size_t kLargest = size_t{128} << 20;

const Json& member(const Json& object, const char* key) {
  static const Json none;
  return object.contains(key) ? object.at(key) : none;
}

std::string text_of(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number() ? value.dump() : "";
}

bool is_sample(const Json& sample) {
  return sample.is_array() && sample.size() == 2;
}

Column column_of(const Json& series) {
  std::vector<std::string> labels;
  for (const auto& [label, value] : member(series, "metric").items()) {
    if (label != "__name__") labels.push_back(fmt::format("{}=\"{}\"", label, text_of(value)));
  }
  const std::string metric = text_of(member(member(series, "metric"), "__name__"));
  return {fmt::format("{}{{{}}}", metric, fmt::join(labels, ","))};
}

}  // namespace

bool is_prometheus(std::string_view text) {
  const std::string_view head = text.substr(0, size_t{16} << 10);
  const auto has = [&](std::string_view key) { return head.find(key) != std::string_view::npos; };
  return has("\"resultType\"") || has("\"errorType\"") || (has("\"metric\"") && has("\"values\""));
}

Result<> read_prometheus(std::string_view text, Table& table) {
  table.format = "Prometheus";
  if (text.size() > kLargest) {
    return fail("a Prometheus answer may be at most " + format_bytes(kLargest),
                "query fewer series, or raise the step");
  }
  Json answer;
  try {
    answer = Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    return fail("the Prometheus answer is invalid: " + quote(what.substr(what.find(' ') + 1)),
                "run the query again");
  }
  if (answer.contains("errorType")) {
    return fail("Prometheus answered with the error " + quote(text_of(member(answer, "error"))),
                "mend the query");
  }
  const Json& all = answer.is_array() ? answer : member(member(answer, "data"), "result");
  if (!all.is_array() || all.empty())
    return fail("the Prometheus answer holds no series", "check the query's labels and times");
  if (!member(all[0], "values").is_array())
    return fail("the Prometheus answer is of one instant", "query /api/v1/query_range");

  table.position_name = "sample";
  table.time_column = table.column("time");
  for (const Json& series : all) {
    table.columns.push_back(column_of(series));
    size_t position = 0;
    for (const Json& sample : member(series, "values")) {
      if (++position; !is_sample(sample))
        return fail(fmt::format("sample {} is not a time and a value", position));
      table.put("time", text_of(sample[0]));
      table.put(table.columns.size() - 1, text_of(sample[1]));
      table.end_row(position);
    }
  }
  if (all.size() == 1) table.memory_column = 1;
  return {};
}

}  // namespace oomcast::curves
