#include "exporters/text/messages.h"

#include <fmt/format.h>

#include <bit>
#include <utility>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "exporters/json/json.h"
#include "exporters/text/advice.h"
#include "exporters/text/causes.h"
#include "exporters/text/holders.h"
#include "exporters/text/names.h"
#include "exporters/text/rescues.h"

namespace oomcast {
namespace {

std::string headline_of_alarm(const DomainState& domain, std::string_view place) {
  const auto& kill = domain.forecast.kill;
  return std::string(place) + (kill && !domain.thrashing ? " runs out in " + countdown_words(*kill)
                                                         : " is stuck at its limit");
}

// "growing steadily; likely victim: rank 0 trainer (pid 7)". It can be empty.
std::string course_of(const DomainState& domain) {
  const Forecast& forecast = domain.forecast;
  std::vector<std::string> parts;
  if (domain.thrashing) return "";
  if (!shape_words(forecast.shape).empty()) parts.emplace_back(shape_words(forecast.shape));
  if (domain.sample.killer != Killer::kernel)
    parts.push_back(std::string(killer_words(domain.sample.killer)) + " kills then");
  if (forecast.victim) parts.push_back("likely victim: " + describe(*forecast.victim));
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::vector<log::Row> rows_of_alarm(const DomainState& domain) {
  const Diagnosis& diagnosis = domain.diagnosis;
  std::vector<log::Row> rows{{"Cause:", cause_label(diagnosis.cause)}};
  if (!diagnosis.holders.empty()) rows.push_back({"", holder_sentence(diagnosis.holders.front())});
  if (!diagnosis.remedies.empty()) rows.push_back({"Fix:", remedy_text(diagnosis)});
  rows.push_back({"Seen:", observations_text(diagnosis)});
  const std::string course = course_of(domain);
  rows.push_back({"Now:", bytes_text(domain.sample.used()) + " in use" +
                              (course.empty() ? "" : ", " + course)});
  return rows;
}

std::string end_of_alarm(const DomainState& domain, const std::string& place) {
  const Forecast& forecast = domain.forecast;
  if (domain.news == News::all_clear)
    return place + (forecast.until_job_ends ? " fits until the job ends."
                                            : " is no longer expected to run out.");
  return "The alarm for " + place + " has ended. " +
         (forecast.kill
              ? "It still grows, and runs out in " + format_duration(forecast.kill->seconds) + "."
              : "It is not yet known whether the job fits.");
}

Message message_of(const DomainState& domain, const std::string& place, bool replaces_workers) {
  Message message{.json = news_json(domain), .domain = &domain};
  if (domain.news == News::ended || domain.news == News::all_clear) {
    message.text = message.headline = end_of_alarm(domain, place);
    return message;
  }
  const std::string lead = domain.news == News::moved ? "The forecast has moved: " : "";
  message.urgent = true;
  message.text = lead + warning(domain, place);
  message.headline = lead + headline_of_alarm(domain, place);
  if (domain.news == News::alarm || domain.news == News::stuck) {
    message.kind = Message::Kind::alarm;
    message.text += " " + explanation(domain.diagnosis);
    message.rows = rows_of_alarm(domain);
    if (replaces_workers) {
      message.rows.push_back({"Next:", "The DataLoader will replace its workers before then."});
      message.text += " " + message.rows.back().text;
    }
  }
  return message;
}

}  // namespace

std::string explanation(const Diagnosis& diagnosis) {
  const std::string remedy = remedy_text(diagnosis);
  return std::string(
      trim(fmt::format("Cause: {}. {}{}", cause_label(diagnosis.cause), evidence_text(diagnosis),
                       remedy.empty() ? "" : " Fix: " + remedy)));
}

std::string warning(const DomainState& domain, std::string_view place) {
  const std::string course = course_of(domain);
  return headline_of_alarm(domain, place) + (course.empty() ? "" : ", " + course) + ".";
}

Message message_of_growth(const DomainState& domain) {
  const Forecast& forecast = domain.forecast;
  const std::string place = short_name(domain.sample);
  return {.headline = forecast.kill
                          ? "no alarm yet, but if this goes on, " + place + " runs out in " +
                                countdown_words(*forecast.kill)
                          : "no alarm, but memory grows by " +
                                format_rate(forecast.bytes_per_second) + " under " + place,
          .rows = rows_of_alarm(domain)};
}

std::string describe_kill(const KillReport& report, const ProcessState& victim,
                          std::string_view place) {
  const ProcessMemory& memory = victim.sample.memory;
  const bool above_limit = report.limit > 0 && memory.rss() > report.limit && memory.file > 0;
  const std::string rss =
      bytes_text(memory.rss()) +
      (above_limit ? " (" + bytes_text(memory.file) + " of it mapped files)" : "");
  const std::string forecast =
      report.warning_seconds ? "forecast " + format_duration(*report.warning_seconds) + " ahead"
                             : "not forecast";
  const std::string who = full_name(ref_of(victim));
  if (report.killer == Killer::other) {
    return fmt::format("SIGKILL from {} (pid {}): {}, RSS {}, when {} was nearly full; {}",
                       report.sender, report.trigger_pid, who, rss, place, forecast);
  }
  const bool early = report.killer != Killer::kernel;
  const std::string kill =
      early ? "OOM kill by " + std::string(killer_words(report.killer)) : "OOM kill";
  const std::string lead = report.witness == Witness::silence
                               ? "The recording stops short, most likely in an " + kill + ": "
                           : report.witness == Witness::probe ? kill + ": "
                                                              : kill + ", most likely of ";
  return fmt::format("{}{}, RSS {}, when {} {}; {}", lead, who, rss, place,
                     early && report.killer != Killer::slurm ? "reached its threshold" : "ran out",
                     forecast);
}

std::vector<Message> MessagePlanner::plan(const NodeState& state, bool replaces_workers) {
  std::vector<Message> messages;
  for (const KillReport& report : state.new_reports) {
    if (std::exchange(last_report_, report.id) != report.id) victims_reported_ = 0;
    const DomainSample ran_out{.kind = report.kind, .cgroup = report.cgroup, .limit = report.limit};
    const std::string place = one_job_ || (report.cgroup.empty() && !ran_out.is().whole_node)
                                  ? short_name(ran_out)
                                  : long_name(ran_out);
    for (; victims_reported_ < report.victims.size(); ++victims_reported_) {
      const ProcessState& victim = report.victims[victims_reported_];
      const std::string text = describe_kill(report, victim, place);
      messages.push_back(
          {.urgent = true,
           .text = text,
           .kind = victims_reported_ == 0 ? Message::Kind::kill : Message::Kind::update,
           .headline = text,
           .json = news_json(report, victim),
           .domain = report.domain ? &*report.domain : nullptr,
           .report = &report});
    }
  }
  for (const DomainState& domain : state.domains) {
    if (domain.news == News::none || (one_job_ && domain.at_risk.empty())) continue;
    if (replaces_workers && domain.news != News::alarm && domain.news != News::stuck) continue;
    const std::string workload = workload_name(common_to(domain));
    messages.push_back(message_of(
        domain,
        one_job_ ? short_name(domain.sample)
                 : long_name(domain.sample) + (workload.empty() ? "" : " (" + workload + ")"),
        replaces_workers));
  }
  for (const RescueNews& news : state.new_rescues) {
    // Workers can be replaced all night, so that is told ever more rarely.
    if (news.rescue.kind == Rescue::Kind::workers && news.rescue.is_done() &&
        !std::has_single_bit(static_cast<uint64_t>(news.count)))
      continue;
    const std::string text = news_text(news);
    messages.push_back(
        {.urgent = true, .text = text, .kind = Message::Kind::rescue, .headline = text});
  }
  for (Message& message : messages) message.text = printable(message.text);
  return messages;
}

}  // namespace oomcast
