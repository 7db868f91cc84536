#include "agent/analysis/judge/news.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace oomcast {
namespace {

constexpr int kMostMessages = 5;
// A reminder comes when this share is left of the time that was last said, if that was at least
// this many seconds.
constexpr double kReminderShare = 0.25;
constexpr double kShortestReminder = 10;

// The jobs of the likely victim and of the culprit. All suffer where no one is killed.
std::set<Workload> concerned_by(const DomainState& domain) {
  std::set<Workload> concerned;
  const auto& [victim, culprit] = std::tie(domain.forecast.victim, domain.diagnosis.culprit);
  for (const Workload& workload : domain.workloads) {
    const auto is_in_job = [&](const std::optional<ProcessRef>& process) {
      return process && job_of(process->identity.workload) == job_of(workload);
    };
    if (domain.thrashing || !victim || is_in_job(victim) || is_in_job(culprit))
      concerned.insert(workload);
  }
  return concerned;
}

int worth_of(const Diagnosis& diagnosis) {
  if (first_has_own_remedy(diagnosis.holders)) return 2;
  return diagnosis.guessed || diagnosis.remedies.empty() ? 0 : 1;
}

}  // namespace

// The last message is kept for the end of the alarm or for thrashing, and the one before it for
// advice that is better than a guess.
News NewsJudge::during_alarm(const NewsTold& told, const DomainState& domain, double now,
                             bool spreads) {
  const Diagnosis& diagnosis = domain.diagnosis;
  const int left = kMostMessages - told.messages;
  if (domain.thrashing && !told.stuck && left > 0) return News::stuck;
  const bool better = worth_of(diagnosis) > told.advice;
  if (told.messages == 0 || ((better || spreads) && left > 1)) return News::alarm;
  if (told.rescued || domain.thrashing || !domain.forecast.kill ||
      left <= (told.advice == 0 ? 2 : 1))
    return News::none;
  if (!told.causes.contains(diagnosis.cause)) return News::alarm;

  const double said = told.kill.seconds;
  const double seconds = domain.forecast.kill->seconds;
  const double passed = now - told.time;
  // A killer that looks only now and then can be overdue for long, which is no news.
  if (std::max(said, seconds) > kShortestReminder / 10 &&
      std::abs(passed + seconds - said) > std::max(said / 2, kShortestReminder) &&
      (!told.moved || passed > told.kill.latest))
    return News::moved;
  return seconds < kReminderShare * said && said > kShortestReminder ? News::nearer : News::none;
}

void NewsJudge::begin_job() {
  if (told_) told_before_ = std::exchange(told_, std::nullopt);
}

void NewsJudge::note_rescue() {
  if (!told_) told_ = told_before_;
  if (told_) told_->rescued = true;
}

NewsJudge::Bulletin NewsJudge::judge(const DomainState& domain, double now) {
  const Forecast& forecast = domain.forecast;
  std::set<Workload> at_risk = domain.is_in_trouble() ? concerned_by(domain) : std::set<Workload>();
  if (forecast.alarm && (!told_ || (told_->ended && !told_->rescued))) told_ = NewsTold();
  if (!told_) return {News::none, {at_risk.begin(), at_risk.end()}};

  // Whoever has been warned stays concerned, so that a change of victim is no all-clear.
  NewsTold& told = *told_;
  const size_t warned = told.at_risk.size();
  if (forecast.alarm) told.at_risk.merge(at_risk);
  at_risk.insert(told.at_risk.begin(), told.at_risk.end());
  News news = News::none;
  if (forecast.alarm) {
    news = during_alarm(told, domain, now, told.at_risk.size() > warned);
  } else if (told.messages < kMostMessages && !told.rescued) {
    news = forecast.outlook == Outlook::fits ? News::all_clear
           : told.ended                      ? News::none
                                             : News::ended;
  }
  told.ended = !forecast.alarm;
  if (news == News::alarm || news == News::stuck) {
    told.causes.insert(domain.diagnosis.cause);
    told.advice = std::max(told.advice, worth_of(domain.diagnosis));
    told.stuck = told.stuck || domain.thrashing;
  }
  if (news != News::none) {
    ++told.messages;
    told.time = now;
    told.kill = forecast.kill.value_or(Countdown());
    told.moved = news == News::moved;
  }
  if (told.ended && forecast.outlook == Outlook::fits) told_.reset();
  return {news, {at_risk.begin(), at_risk.end()}};
}

}  // namespace oomcast
