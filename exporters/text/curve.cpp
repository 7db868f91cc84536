#include "exporters/text/curve.h"

#include <fmt/core.h>

#include "agent/base/text.h"
#include "exporters/text/names.h"

namespace oomcast {
namespace {

std::string size_text(const CurveSummary& curve, double bytes) {
  return curve.origin.in_percent ? fmt::format("{:.3g}%", bytes / kBytesPerPercent)
                                 : format_bytes(bytes);
}

std::string time_text(const CurveSummary& curve, double seconds) {
  return format_duration(seconds - curve.first.seconds);
}

// ", growing by 2.0 MiB/s", or nothing.
std::string growth_text(const CurveSummary& curve) {
  const double rate = curve.forecast.bytes_per_second;
  if (rate <= 0) return "";
  return ", growing by " +
         (curve.origin.in_percent ? size_text(curve, rate * 3600) + " an hour" : format_rate(rate));
}

// Many jobs that end well would have reached the limit some day, so the time left stands beside
// the length of the run.
std::string heading_text(const CurveSummary& curve, const std::string& limit, double left) {
  const double run = curve.last.seconds - curve.first.seconds;
  const std::string distance =
      fmt::format("about {} away after a run of {}", format_duration(left), format_duration(run));
  if (curve.origin.finished) return fmt::format("The run finished with {} {}", limit, distance);
  if (left > run) return fmt::format("Memory was growing, but {} was {}", limit, distance);
  return fmt::format("Memory was heading for {}, {}", limit, distance);
}

std::string headline_of(const CurveSummary& curve) {
  const std::string limit = "the limit of " + size_text(curve, static_cast<double>(curve.limit));
  if (curve.reached_at)
    return fmt::format("Memory reached {} after {}", limit, time_text(curve, *curve.reached_at));
  if (const auto& kill = curve.forecast.kill) return heading_text(curve, limit, kill->seconds);
  if (curve.forecast.outlook == Outlook::fits) return "Memory was set to stay under " + limit;
  if (curve.forecast.safe_seconds) return "Memory was still growing, below " + limit;
  return "The log does not show whether memory would have stayed under " + limit;
}

std::string last_row_sentence(const CurveSummary& curve) {
  std::string text =
      fmt::format("At the last row, after {}, it was at {}", time_text(curve, curve.last.seconds),
                  size_text(curve, curve.last.bytes));
  if (curve.last.bytes >= static_cast<double>(curve.limit)) return text + ".";
  text += growth_text(curve);
  if (const auto& kill = curve.forecast.kill) {
    text += fmt::format(", with {} left ({} to {})", format_duration(kill->seconds),
                        format_duration(kill->earliest), format_duration(kill->latest));
  } else if (const auto& safe = curve.forecast.safe_seconds) {
    text += ", and safe for at least " + format_duration(*safe);
  }
  return text + ".";
}

std::string alarm_sentence(const CurveSummary& curve) {
  const std::optional<AlarmSpan>& alarm = curve.alarm;
  if (!alarm) {
    if (curve.reached_at) return "No alarm came before the limit was reached.";
    return curve.forecast.kill ? "The alarm had not been raised yet." : "";
  }
  const std::string from = time_text(curve, alarm->from);
  if (alarm->until) {
    return fmt::format("An alarm was raised after {} and ended after {}.", from,
                       time_text(curve, *alarm->until));
  }
  return fmt::format("The alarm was raised after {}, {} before {}.", from,
                     format_duration(curve.reached_at.value_or(curve.last.seconds) - alarm->from),
                     curve.reached_at ? "the limit was reached" : "the end of the log");
}

}  // namespace

CurveWords curve_words(const CurveSummary& curve) {
  std::string summary = last_row_sentence(curve);
  if (const std::string alarm = alarm_sentence(curve); !alarm.empty()) summary += " " + alarm;
  summary += fmt::format(" The peak was {}, after {}.", size_text(curve, curve.peak.bytes),
                         time_text(curve, curve.peak.seconds));
  const CurveOrigin& origin = curve.origin;
  if (origin.finished) summary += " The log says that the run ended with status 0.";
  return {.headline = headline_of(curve),
          .summary = std::move(summary),
          .source = fmt::format("Read {} ({}): memory from '{}' in {}, time from '{}' in {}.",
                                plural(curve.rows, "row"), origin.format, origin.column,
                                origin.unit, origin.time_column, origin.time_unit)};
}

std::string curve_text(const CurveSummary& curve) {
  const CurveWords words = curve_words(curve);
  std::string text =
      fmt::format("{}.\n{}\n{}\n", words.headline, words.summary, printable(words.source));
  for (const std::string& note : curve.origin.notes) text += printable(note) + "\n";
  return text;
}

}  // namespace oomcast
