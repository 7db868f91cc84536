#include "exporters/json/curve.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "exporters/json/json.h"
#include "exporters/text/curve.h"

namespace oomcast {
namespace {

using OrderedJson = nlohmann::ordered_json;

OrderedJson rounded(std::optional<double> value) {
  return value ? OrderedJson(std::round(*value * 1000) / 1000) : OrderedJson();
}

OrderedJson row_of(const CurvePoint& point, const Forecast& forecast) {
  const std::optional<Countdown>& kill = forecast.kill;
  return {{"seconds", rounded(point.seconds)},
          {"outlook", name_of(forecast.outlook)},
          {"alarm", forecast.alarm},
          {"seconds_to_kill", kill ? rounded(kill->seconds) : OrderedJson()},
          {"earliest_seconds", kill ? rounded(kill->earliest) : OrderedJson()},
          {"latest_seconds", kill ? rounded(kill->latest) : OrderedJson()}};
}

// Of a curve in percent, the sizes in bytes are unknown, and the other way round.
void add_sizes(OrderedJson& out, const CurveSummary& curve) {
  const bool in_percent = curve.origin.in_percent;
  const auto add = [&](const std::string& name, double bytes) {
    out[name + "_bytes"] = in_percent ? OrderedJson() : OrderedJson(std::llround(bytes));
    out[name + "_percent"] = in_percent ? rounded(bytes / kBytesPerPercent) : OrderedJson();
  };
  add("limit", static_cast<double>(curve.limit));
  add("last", curve.last.bytes);
  add("peak", curve.peak.bytes);
  const double rate = curve.forecast.bytes_per_second;
  out["growth_bytes_per_second"] = in_percent ? OrderedJson() : rounded(rate);
  out["growth_percent_per_hour"] =
      in_percent ? rounded(rate * 3600 / kBytesPerPercent) : OrderedJson();
}

}  // namespace

std::string curve_row_json(const CurvePoint& point, const Forecast& forecast) {
  return row_of(point, forecast).dump();
}

std::string curve_json(const CurveSummary& curve) {
  OrderedJson out{{"schema", kJsonSchema}};
  out.update(row_of(curve.last, curve.forecast));
  out["safe_seconds"] = rounded(curve.forecast.safe_seconds);
  out["run_seconds"] = rounded(curve.last.seconds - curve.first.seconds);
  out["finished"] = curve.origin.finished ? OrderedJson(true) : OrderedJson();
  add_sizes(out, curve);
  out["peak_at_seconds"] = rounded(curve.peak.seconds);
  out["limit_reached_at_seconds"] = rounded(curve.reached_at);
  const std::optional<AlarmSpan>& alarm = curve.alarm;
  out["alarm_raised_at_seconds"] = alarm ? rounded(alarm->from) : OrderedJson();
  out["alarm_ended_at_seconds"] = alarm ? rounded(alarm->until) : OrderedJson();
  out["alarm_lead_seconds"] =
      alarm && !alarm->until ? rounded(curve.reached_at.value_or(curve.last.seconds) - alarm->from)
                             : OrderedJson();
  const CurveWords words = curve_words(curve);
  out["text"] = words.headline + ". " + words.summary;

  const CurveOrigin& origin = curve.origin;
  std::vector<std::string> notes;
  notes.reserve(origin.notes.size());
  for (const std::string& note : origin.notes) notes.push_back(printable(note));
  out["input"] = {
      {"format", origin.format},
      {"rows", curve.rows},
      {"column", printable(origin.column)},
      {"unit", origin.unit},
      {"time_column", printable(origin.time_column)},
      {"time_unit", origin.time_unit},
      {"began",
       origin.began_unix_ns ? OrderedJson(format_rfc3339(*origin.began_unix_ns)) : OrderedJson()},
      {"notes", notes}};
  return out.dump();
}

}  // namespace oomcast
