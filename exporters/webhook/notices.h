// What a webhook is told: each alarm, rescue and kill, in the JSON that Slack takes or as plain
// fields.
#pragma once

#include "agent/model/job_summary.h"
#include "exporters/text/messages.h"

namespace oomcast {

struct Notice {
  std::string text;
  std::string json = "{}";  // the text, and its facts as fields
  Share share;
  bool is_repeat = false;  // of a job that is killed again and again
};

class NoticePlanner {
 public:
  // `one_job`: all that is watched is one job, which is named in place of its cgroup.
  NoticePlanner(std::string host, bool one_job)
      : host_(std::move(host)), one_job_(one_job), planner_(one_job) {}

  std::vector<Notice> plan(const NodeState& state, bool replaces_workers = false);

  // How a job has ended, if it was rescued: no kill tells its owner that it leaks.
  [[nodiscard]] std::vector<Notice> plan_end(const JobSummary& job) const;

 private:
  struct Facts;
  [[nodiscard]] Facts facts_of(const Message& message, const NodeState& state) const;
  [[nodiscard]] Notice notice_of(const std::string& text, const Facts& facts) const;

  std::string host_;
  bool one_job_;
  Workload job_;
  MessagePlanner planner_;
};

enum class WebhookFormat : uint8_t { slack, json };

// One post. In Slack's format, no text in it can mention anyone or become a link.
std::string webhook_json(const std::vector<Notice>& notices, size_t left_out, WebhookFormat format);

}  // namespace oomcast
