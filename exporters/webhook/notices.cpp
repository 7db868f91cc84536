#include "exporters/webhook/notices.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "agent/base/text.h"
#include "exporters/text/job_summary.h"
#include "exporters/text/names.h"

namespace oomcast {
namespace {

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

}  // namespace

std::vector<Message> NoticePlanner::plan(const NodeState& state, bool replaces_workers) {
  if (one_job_ && !state.processes.empty())
    job_ = workload_name(state.processes.back().identity.workload) + " ";
  std::vector<Message> notices = planner_.plan(state, replaces_workers);
  std::erase_if(notices, [](const Message& one) { return one.kind == Message::Kind::update; });
  // A report that has gained victims comes again, first, and has no notice.
  auto report =
      state.new_reports.end() - std::ranges::count(notices, Message::Kind::kill, &Message::kind);
  for (Message& notice : notices) {
    std::string cause;
    if (notice.kind == Message::Kind::kill) {
      if (const auto& domain = (report++)->domain) cause = ". " + explanation(domain->diagnosis);
    }
    notice.text = signed_text(notice.text + cause);
  }
  return notices;
}

std::vector<Message> NoticePlanner::plan_end(const JobSummary& job) const {
  if (job.rescues.of(Rescue::Kind::workers).count + job.rescues.of(Rescue::Kind::restart).count ==
      0)
    return {};
  return {{.text = signed_text(closing_text(job)), .kind = Message::Kind::end}};
}

std::string NoticePlanner::signed_text(const std::string& text) const {
  return printable(fmt::format("oomcast, {}on {}: {}", job_, host_, text));
}

// Slack shows the blocks, in which nothing is ever linked. Other servers show the text.
std::string webhook_json(const std::vector<Message>& notices, size_t left_out) {
  using Json = nlohmann::json;
  std::string text;
  Json blocks = Json::array();
  const auto add = [&](std::string_view line) {
    const std::string plain = as_plain_text(line).substr(0, kLongestBlock);
    text += (text.empty() ? "" : "\n") + plain;
    blocks.push_back({{"type", "section"},
                      {"text", {{"type", "plain_text"}, {"text", plain}, {"emoji", false}}}});
  };
  for (const Message& notice : notices) add(notice.text);
  if (left_out > 0) add(fmt::format("And {} more. The log has them all.", left_out));
  return Json{{"text", text}, {"blocks", blocks}, {"mrkdwn", false}, {"unfurl_links", false}}.dump(
      -1, ' ', false, Json::error_handler_t::ignore);
}

}  // namespace oomcast
