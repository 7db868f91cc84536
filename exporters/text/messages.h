// The words for each piece of news and each kill, for a log, a terminal or a chat.
#pragma once

#include <string>
#include <vector>

#include "agent/base/log.h"
#include "agent/model/state.h"

namespace oomcast {

struct Message {
  bool urgent = false;
  std::string text;  // on one line; printable
  // A reminder of an alarm, or its end, is an `update`.
  enum class Kind : uint8_t { update, alarm, rescue, kill, last = kill } kind = Kind::update;
  std::string headline;  // these two are the same message, to be read at a glance
  std::vector<log::Row> rows;
  std::string json = "{}";  // what it is about
  // These point into the state that the message was planned from. A rescue has neither.
  const DomainState* domain = nullptr;
  const KillReport* report = nullptr;
};

// `place` names the domain. These three may hold text from watched processes.
std::string explanation(const Diagnosis& diagnosis);
std::string warning(const DomainState& domain, std::string_view place);
std::string describe_kill(const KillReport& report, const ProcessState& victim,
                          std::string_view place);

// The headline and rows for a job that grows and has no alarm.
Message message_of_growth(const DomainState& domain);

class MessagePlanner {
 public:
  // `one_job`: the reader knows whose job it is, and hears only of what puts it at risk.
  explicit MessagePlanner(bool one_job = false) : one_job_(one_job) {}

  // `replaces_workers`: the job will prevent the kill by itself.
  std::vector<Message> plan(const NodeState& state, bool replaces_workers = false);

 private:
  bool one_job_;
  std::string last_report_;  // a group kill's report comes again if it gains victims
  size_t victims_reported_ = 0;
};

}  // namespace oomcast
