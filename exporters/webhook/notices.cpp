#include "exporters/webhook/notices.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "agent/base/text.h"
#include "exporters/text/job_summary.h"
#include "exporters/text/names.h"
#include "exporters/text/owner_advice.h"

namespace oomcast {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kLongestBlock = 2900;  // Slack refuses a block of over 3,000 characters

// Slack takes mentions and links in angle brackets. Mattermost, Discord and Rocket.Chat also take
// bare @names, addresses and Markdown, which a zero-width space makes plain text.
std::string as_plain_text(std::string_view text) {
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    out += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
    const std::string_view next = text.substr(i + 1);
    if (c == '@' || c == '#' || c == '~' || (c == ']' && next.starts_with('(')) ||
        (c == ':' && !next.starts_with(' ')) ||
        (c == '.' && i >= 3 && lower_case(text.substr(i - 3, 3)) == "www"))
      out += "\u200b";
  }
  return out;
}

// A job that is killed again and again is told of twice, and then only of its 10th kill in a row,
// its 100th and so on.
bool is_worth_a_notice(const Message& message, int32_t in_a_row) {
  if (in_a_row <= 2) return true;
  while (in_a_row % 10 == 0) in_a_row /= 10;
  return message.kind == Message::Kind::kill && in_a_row == 1;
}

Json text_or_null(std::string_view text) {
  return text.empty() ? Json() : Json(printable(text));
}

}  // namespace

struct NoticePlanner::Facts {
  std::string_view kind;
  bool is_owners = true;  // else the node ran out, and the text may name any job on it
  Workload workload;
  Owner owner;
  std::optional<uint32_t> uid;
  std::optional<Cause> cause;
  OwnerAdvice advice;
  std::optional<double> seconds_to_kill;
  int32_t in_a_row = 1;
};

NoticePlanner::Facts NoticePlanner::facts_of(const Message& message, const NodeState& state) const {
  const auto& [domain, report] = std::tie(message.domain, message.report);
  Facts facts{.kind = nth(message.kind, "update", "alarm", "rescue", "kill"), .workload = job_};
  if (domain != nullptr) {
    facts.is_owners = one_job_ || domain->owner;
    facts.cause = domain->diagnosis.cause;
    facts.advice = advice_in(*domain);
  }
  if (report != nullptr) {
    if (domain == nullptr) facts.is_owners = one_job_ || report->kind == DomainKind::cgroup;
    facts.workload = report->victims.front().identity.workload;
    facts.uid = report->victims.front().sample.uid;
    facts.in_a_row = report->in_a_row;
  } else if (domain != nullptr) {
    if (!domain->at_risk.empty()) facts.workload = domain->at_risk.front();
    if (domain->forecast.kill) facts.seconds_to_kill = domain->forecast.kill->seconds;
    facts.in_a_row = domain->in_a_row;
  }
  if (const auto known = state.workloads.find(facts.workload);
      known != state.workloads.end() && !facts.workload.name.empty())
    std::tie(facts.owner, facts.uid) = std::tie(known->second.owner, known->second.uid);
  return facts;
}

std::vector<Notice> NoticePlanner::plan(const NodeState& state, bool replaces_workers) {
  if (one_job_ && !state.processes.empty()) job_ = state.processes.back().identity.workload;
  std::vector<Notice> notices;
  for (const Message& message : planner_.plan(state, replaces_workers)) {
    if (message.kind == Message::Kind::update) continue;
    const Facts facts = facts_of(message, state);
    if (!one_job_ && !is_worth_a_notice(message, facts.in_a_row)) continue;
    std::string text = message.text;
    if (message.report != nullptr) {
      text += ".";
      if (!one_job_ && facts.in_a_row > 1) {
        text += fmt::format(" That is {} kills in a row; the next notice comes at {}.",
                            facts.in_a_row, facts.in_a_row == 2 ? 10 : 10 * facts.in_a_row);
      }
      if (message.domain != nullptr) text += " " + explanation(message.domain->diagnosis);
    }
    notices.push_back(notice_of(text, facts));
  }
  return notices;
}

std::vector<Notice> NoticePlanner::plan_end(const JobSummary& job) const {
  if (job.rescues.of(Rescue::Kind::workers).count + job.rescues.of(Rescue::Kind::restart).count ==
      0)
    return {};
  Facts facts{.kind = "end", .workload = job_, .cause = job.cause};
  if (job.main) facts.advice = advice_in(*job.main);
  facts.advice.ask_for = job.ask_for;
  return {notice_of(closing_text(job), facts)};
}

Notice NoticePlanner::notice_of(const std::string& text, const Facts& facts) const {
  const std::string job = workload_name(job_);
  const std::string user = facts.is_owners && !one_job_ ? facts.owner.user : "";
  Notice notice{.text = printable(fmt::format("oomcast, {}on {}: {}",
                                              !job.empty()    ? job + " "
                                              : !user.empty() ? "for " + user + " "
                                                              : "",
                                              host_, text)),
                .share = one_job_ ? Share() : share_of(facts.workload, facts.uid),
                .is_repeat = facts.in_a_row > 1};
  if (!facts.is_owners) notice.share.owner = "the node";
  Json json{{"kind", facts.kind},
            {"audience", facts.is_owners ? "owner" : "on-call"},
            {"text", notice.text},
            {"node", printable(host_)}};
  const Workload workload = facts.is_owners ? facts.workload : Workload();
  const Owner owner = facts.is_owners ? facts.owner : Owner();
  json["workload"] = text_or_null(workload.name);
  for (const auto& [name, value] : placement_labels(workload)) json[name] = text_or_null(value);
  for (const auto& [name, value] : owner_labels(owner)) json[name] = text_or_null(value);
  const auto whole = [](std::optional<double> figure) {
    return figure ? Json(std::llround(std::ceil(*figure))) : Json();
  };
  json["cause"] = text_or_null(facts.cause ? name_of(*facts.cause) : "");
  json["holder"] = text_or_null(facts.advice.holder);
  json["fix"] = text_or_null(facts.advice.fix);
  json["ask_for_bytes"] = whole(facts.advice.ask_for);
  json["seconds_to_kill"] = whole(facts.seconds_to_kill);
  json["repeats"] = facts.in_a_row - 1;
  notice.json = json.dump(-1, ' ', false, Json::error_handler_t::ignore);
  return notice;
}

// Slack shows the blocks, in which nothing is ever linked. Other servers show the text.
std::string webhook_json(const std::vector<Notice>& notices, size_t left_out,
                         WebhookFormat format) {
  if (format == WebhookFormat::json) {
    Json list = Json::array();
    for (const Notice& notice : notices) list.push_back(Json::parse(notice.json));
    return Json{{"notices", list}, {"left_out", left_out}}.dump();
  }
  std::string text;
  Json blocks = Json::array();
  const auto add = [&](std::string_view line) {
    const std::string plain = as_plain_text(line).substr(0, kLongestBlock);
    text += (text.empty() ? "" : "\n") + plain;
    blocks.push_back({{"type", "section"},
                      {"text", {{"type", "plain_text"}, {"text", plain}, {"emoji", false}}}});
  };
  for (const Notice& notice : notices) add(notice.text);
  if (left_out > 0) add(fmt::format("And {} more. The log has them all.", left_out));
  return Json{{"text", text}, {"blocks", blocks}, {"mrkdwn", false}, {"unfurl_links", false}}.dump(
      -1, ' ', false, Json::error_handler_t::ignore);
}

}  // namespace oomcast
