// Defines page_data: the JSON that the page draws.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "agent/base/text.h"
#include "exporters/html/page.h"
#include "exporters/html/verdict.h"
#include "exporters/text/blame.h"
#include "exporters/text/names.h"
#include "exporters/text/native.h"

namespace oomcast::report {
namespace {

using Json = nlohmann::json;

// In the whole page, this many slots get a line in the charts, and this many kills a history.
constexpr size_t kMostChartLines = 400;
constexpr int kMostHistories = 32;
constexpr size_t kMostVictims = 32;  // listed by name for one kill

template <typename T>
Json maybe(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json list_of(const auto& items, const auto& convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Json positive(int64_t value) {
  return value > 0 ? Json(value) : Json();
}

Json seconds(double value) {
  return std::round(value * 1000) / 1000;
}

Json mib(std::optional<double> bytes) {
  if (!bytes) return {};
  const double value = *bytes / kMiB;
  return std::abs(value) >= 1000 ? Json(std::llround(value)) : Json(std::round(value * 100) / 100);
}

Json countdown_json(const std::optional<Countdown>& kill) {
  if (!kill) return {};
  return Json::array({seconds(kill->earliest), seconds(kill->seconds), seconds(kill->latest)});
}

Json row_json(const UsageRow& row) {
  return Json::array({seconds(row.t), mib(row.used), mib(row.low), mib(row.capacity), mib(row.rss),
                      mib(row.page_cache), countdown_json(row.forecast), row.thrashing ? 1 : 0,
                      row.after_gap ? 1 : 0});
}

Json slot_json(const SlotSummary& slot, bool with_lines) {
  Json out;
  out["name"] = printable(role_name(slot.latest));
  out["job"] = printable(workload_name(slot.latest.identity.workload));
  out["role"] = name_of(slot.latest.identity.role);
  out["pid"] = slot.latest.pid;
  out["processes"] = slot.processes;
  out["maxRss"] = positive(slot.max_rss);
  out["cow"] = maybe(slot.cow);
  out["cowEstimated"] = slot.cow_estimated;
  out["cowPartial"] = slot.cow_partial;
  out["killed"] = slot.killed;
  if (!with_lines || slot.cells.empty()) return out;
  out["forked"] = slot.forked;
  for (const SlotCell& cell : slot.cells) {
    out["maxRssLine"].push_back(cell.max_rss > 0 ? mib(cell.max_rss) : Json());
    out["cowLine"].push_back(cell.cow >= 0 ? mib(cell.cow) : Json());
  }
  return out;
}

Json kill_json(const TimedKill& kill, bool with_history) {
  const KillReport& report = kill.report;
  Json out;
  out["t"] = seconds(kill.t);
  out["time"] = format_rfc3339(report.unix_ns);
  out["witness"] = name_of(report.witness);
  out["group"] = report.group;
  out["warning"] = maybe(report.warning_seconds);
  out["victimCount"] = report.victims.size();
  for (size_t i = 0; i < std::min(report.victims.size(), kMostVictims); ++i) {
    out["victims"].push_back({{"name", printable(full_name(ref_of(report.victims[i])))},
                              {"rss", positive(report.victims[i].sample.memory.rss())}});
  }
  if (report.trigger_pid != 0) out["trigger"] = fmt::format("pid {}", report.trigger_pid);
  for (const ProcessState& process : report.processes) {
    if (process.sample.key.pid == report.trigger_pid)
      out["trigger"] = printable(full_name(ref_of(process)));
  }
  if (report.domain) {
    const auto& culprit = report.domain->diagnosis.culprit;
    if (culprit) out["culprit"] = printable(full_name(*culprit));
  }
  out["history"] = Json::array();
  if (!with_history) return out;
  for (const Moment& moment : report.history) {
    Json entry = Json::array({seconds(kill.t - moment.seconds_before), mib(moment.used),
                              mib(moment.capacity), countdown_json(moment.forecast)});
    for (const auto& [name, part] : kPartNames) entry.push_back(mib(moment.parts.*part));
    out["history"].push_back(std::move(entry));
  }
  return out;
}

Json verdict_json(const Verdict& verdict) {
  return {{"place", printable(verdict.place)},     {"headline", printable(verdict.headline)},
          {"summary", printable(verdict.summary)}, {"evidence", printable(verdict.evidence)},
          {"remedy", printable(verdict.remedy)},   {"rescues", printable(verdict.rescues)}};
}

Json holder_json(const Holder& holder) {
  const HeldObjects& held = holder.objects;
  const auto whole = [](std::optional<double> bytes) {
    return bytes ? Json(std::llround(*bytes)) : Json();
  };
  const std::string type =
      holder.native ? library_name(held.library) + " " + native_proof(holder, *holder.native)
                    : held.type + (held.item_type.empty() ? "" : " of " + held.item_type);
  return {{"process", printable(role_name(holder.process))},
          {"name", printable(held.name)},
          {"type", printable(type)},
          {"items", holder.native ? Json() : Json(holder.items)},
          {"itemsPerSecond", std::round(holder.items_per_second * 1000) / 1000},
          {"bytes", whole(holder.bytes)},
          {"bytesPerSecond", whole(holder.bytes_per_second)}};
}

void add_basis(Json& out, const TimedDomain& reading, Outcome outcome) {
  const DomainState& domain = reading.domain;
  if (outcome == Outcome::running_out) {
    out["toldAt"] = seconds(reading.t);
    out["toldUsed"] = domain.sample.used();
    out["toldForecast"] = countdown_json(domain.forecast.kill);
  }
  out["kind"] = name_of(domain.sample.kind);
  out["limit"] = domain.sample.limit;
  out["swapLimit"] = domain.sample.swap_limit;
  out["throttle"] = positive(domain.sample.high);
  out["advisory"] = domain.sample.advisory;
  out["limitNeeded"] = maybe(domain.diagnosis.limit_needed);
  out["holders"] = list_of(domain.diagnosis.holders, holder_json);
  out["workersThatFit"] = maybe(domain.diagnosis.workers_that_fit);
}

Json lines_json(const Blame& blame) {
  constexpr size_t kMostBlamed = 8;
  const auto frame_json = [](const StackFrame& frame) { return printable(place_of(frame)); };
  const auto line_json = [&](const BlamedLine* line) {
    return Json{{"place", printable(place_of(*line))}, {"new", line->held.fresh},
                {"copied", line->held.copied},         {"shared", line->held.shared},
                {"share", blame.share_of(*line)},      {"stack", list_of(line->stack, frame_json)}};
  };
  return {{"rows", list_of(growing_lines(blame, kMostBlamed), line_json)},
          {"remarks", list_of(blame_remarks(blame), printable)}};
}

const Blame* blame_of(const DomainSummary& summary) {
  if (!summary.kills.empty() && summary.kills.front().report.blame)
    return &*summary.kills.front().report.blame;
  if (summary.basis && summary.basis->domain.diagnosis.blame)
    return &*summary.basis->domain.diagnosis.blame;
  return nullptr;
}

// How many more chart lines and kill histories the page has room for.
struct SizeBudget {
  size_t lines = kMostChartLines;
  int histories = kMostHistories;
};

Json domain_json(const DomainSummary& summary, SizeBudget& left) {
  Json out = verdict_json(verdict_on(summary));
  out["outcome"] = name_of(summary.outcome);
  out["jobOnly"] = summary.job_only;
  out["began"] = format_rfc3339(summary.began_unix_ns);
  if (summary.basis) add_basis(out, *summary.basis, summary.outcome);
  if (!summary.rows.empty()) {
    out["peak"] = summary.peak;
    out["fullest"] = summary.fullest;
  }
  out["peakRss"] = maybe(summary.peak_rss);
  out["peakRssPartial"] = summary.columns.empty() && summary.slots_left_out;
  out["thrashingSeconds"] = seconds(summary.thrashing_seconds);
  out["samplesPerRow"] = summary.samples_per_row;
  out["rows"] = list_of(summary.rows, row_json);
  out["columns"] = list_of(summary.columns, seconds);

  const bool with_lines = summary.slots.size() <= left.lines;
  if (with_lines) left.lines -= summary.slots.size();
  out["slots"] = list_of(summary.slots, [&](auto& slot) { return slot_json(slot, with_lines); });
  out["linesLeftOut"] = !with_lines && !summary.columns.empty();
  out["slotsLeftOut"] = summary.slots_left_out;
  out["kills"] =
      list_of(summary.kills, [&](auto& k) { return kill_json(k, left.histories-- > 0); });
  out["killTimes"] = list_of(summary.kill_times, seconds);
  if (const Blame* blame = blame_of(summary)) out["lines"] = lines_json(*blame);
  out["killCount"] = summary.kill_count;
  return out;
}

}  // namespace

std::string page_data(const Contents& contents) {
  Json out;
  out["file"] = printable(contents.file);
  out["recorded"] = contents.recorded;
  out["source"] = printable(contents.health.source);
  out["samples"] = contents.samples;
  out["verdict"] = verdict_json(verdict_on(contents));
  out["notes"] = list_of(contents.notes, printable);
  if (!contents.nodes.empty()) {
    out["nodes"] = list_of(contents.nodes, [](const NodeSummary& node) {
      return Json{{"name", printable(node.name)},
                  {"outcome", name_of(node.outcome)},
                  {"ranks", node.ranks},
                  {"peak", node.peak},
                  {"limit", positive(node.limit)}};
    });
  }
  SizeBudget left;
  out["cases"] = list_of(contents.domains, [&](auto& domain) { return domain_json(domain, left); });
  if (const auto& job = contents.job; job && !contents.domains.empty()) {
    out["cases"][0]["limitNeeded"] = maybe(job->ask_for);
    out["cases"][0]["sizing"] = name_of(job->sizing);
  }
  if (const auto& curve = contents.curve) {
    out["curve"] = {{"inPercent", curve->origin.in_percent},
                    {"dated", curve->origin.began_unix_ns.has_value()}};
    out["cases"][0].update(out["verdict"]);
  }
  return out.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace oomcast::report
