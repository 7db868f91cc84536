// What a chat webhook is told: each alarm, rescue and kill, in the JSON that Slack takes.
#pragma once

#include "agent/model/job_summary.h"
#include "exporters/text/messages.h"

namespace oomcast {

class NoticePlanner {
 public:
  // `one_job`: all that is watched is one job, which is named in place of its cgroup.
  NoticePlanner(std::string host, bool one_job)
      : host_(std::move(host)), one_job_(one_job), planner_(one_job) {}

  std::vector<Message> plan(const NodeState& state, bool replaces_workers = false);

  // How a job has ended, if it was rescued: no kill tells its owner that it leaks.
  [[nodiscard]] std::vector<Message> plan_end(const JobSummary& job) const;

 private:
  [[nodiscard]] std::string signed_text(const std::string& text) const;

  std::string host_;
  bool one_job_;
  std::string job_;
  MessagePlanner planner_;
};

// One post. No text in it can mention anyone or become a link.
std::string webhook_json(const std::vector<Message>& notices, size_t left_out);

}  // namespace oomcast
