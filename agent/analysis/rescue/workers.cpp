#include "agent/analysis/rescue/workers.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "agent/analysis/rescue/urgency.h"
#include "agent/analysis/thresholds.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

using Workers = std::vector<const ProcessState*>;

// A request reaches the workers within this many samples' time, the wait for the next one included.
constexpr double kSamplesToAct = 1.5;
// A replacement has helped if it has freed this share of the most that one did. With less, another
// process has taken most of the room.
constexpr double kLeastFreedShare = 1.0 / 3;

// A trainer copies pages too, and they are freed with the workers that share them.
bool workers_hold_growth(const Diagnosis& diagnosis, const Workers& workers) {
  const auto is_one = [&](const ProcessRef& process) {
    return std::ranges::count(workers, process.pid, [](auto* p) { return p->sample.key.pid; }) > 0;
  };
  return (diagnosis.culprit && is_one(*diagnosis.culprit)) ||
         (diagnosis.cause == Cause::cow &&
          std::ranges::any_of(diagnosis.top_growers, is_one, &ProcessGrowth::process));
}

}  // namespace

void WorkerJudge::note(const Rescue& report) {
  if (report.kind != Rescue::Kind::workers || !replacement_ || !lesson_) return;
  if (report.state == Rescue::State::told) ++replacement_->loaders_at_work;
  if (report.state < Rescue::State::done) return;
  --replacement_->loaders_at_work;
  replacement_->samples_since_done = 0;
  lesson_->cost = std::max(lesson_->cost, report.cost.value_or(0));
  lesson_->done_at = report.seconds;
}

// Replacing takes next to no time, so growth is left for as long as it may yet level off. A job
// that is about to die cannot wait for the alarm.
bool WorkerJudge::is_due(const DomainState& limit, double risen) const {
  const Forecast& forecast = limit.forecast;
  const double age = limit.diagnosis.window_seconds;
  if (limit.thrashing || is_cramped(limit)) return true;
  if (!forecast.kill || (!forecast.alarm && age < kShortestGrowthSeconds)) return false;
  const double lead = kSamplesToAct * interval_ + kRescueLeadShare * age;
  if (forecast.shape == Shape::sawtooth || forecast.shape == Shape::spikes)
    return forecast.kill->earliest <= lead;
  const double next_step = kThresholds.unlike * forecast.swing.value_or(0);
  return static_cast<double>(limit.sample.headroom()) <= next_step ||
         (forecast.kill->seconds <= lead && risen > forecast.bytes_per_second * interval_ / 2);
}

WorkerJudge::Decision WorkerJudge::follow(Replacement& replacement, Lesson& lesson, double headroom,
                                          const Workers& workers) {
  replacement.least_headroom = std::min(replacement.least_headroom, headroom);
  replacement.most_headroom = std::max(replacement.most_headroom, headroom);
  auto& samples = replacement.samples_since_done;
  // The sample that brings a report may have been taken before it.
  if (replacement.loaders_at_work > 0 || !samples || ++*samples < 2) {
    const bool is_late = headroom < replacement.headroom / 4;
    const bool ended_by_themselves =
        !samples && replacement.loaders_at_work == 0 && std::ranges::none_of(workers, [&](auto* p) {
          return replacement.old_workers.contains(p->sample.key);
        });
    if (ended_by_themselves) replacement_.reset();
    return {.prevents_kill = !is_late};
  }
  const double freed = replacement.most_headroom - replacement.least_headroom;
  const double least =
      std::max({replacement.headroom / 2, kLeastFreedShare * lesson.most_freed,
                kThresholds.material * static_cast<double>(lesson.limit.capacity())});
  lesson.most_freed = std::max(lesson.most_freed, freed);
  // Workers go on growing until they have finished the batches that they were given.
  lesson.headroom =
      std::max(lesson.headroom, 2 * (replacement.headroom - replacement.least_headroom));
  replacement_.reset();
  if (freed >= least) return {.prevents_kill = true};
  lesson.failed_at_headroom = headroom;
  return {.failure = fmt::format("new workers freed only {}", format_bytes(freed))};
}

WorkerJudge::Decision WorkerJudge::judge(double now, const NodeState& state,
                                         const DomainState& nearest, const Workers& workers) {
  const auto known = std::ranges::find_if(state.domains, [&](const DomainState& domain) {
    return lesson_ && is_same_domain(domain.sample, lesson_->limit);
  });
  if (known == state.domains.end() || std::ranges::none_of(state.processes, [&](auto& process) {
        return lesson_->parents.contains(process.sample.key);
      })) {
    lesson_.reset();
    replacement_.reset();
  }
  const DomainState& limit = lesson_ && !nearest.forecast.alarm ? *known : nearest;
  const auto headroom = static_cast<double>((lesson_ ? *known : nearest).sample.headroom());
  const double risen = std::exchange(last_headroom_, headroom) - headroom;
  if (lesson_ && replacement_) return follow(*replacement_, *lesson_, headroom, workers);
  if (lesson_ && lesson_->failed_at_headroom) {
    if (headroom <= 2 * *lesson_->failed_at_headroom + lesson_->headroom) return {};
    lesson_->failed_at_headroom.reset();
  }

  // New workers grow as the old ones did, which is known before the new forecast shows it.
  const Diagnosis& diagnosis = limit.diagnosis;
  const bool as_before = lesson_ && !workers.empty() && !diagnosis.culprit;
  if (!as_before && !workers_hold_growth(diagnosis, workers)) return {};
  if (!is_due(limit, risen) && !(lesson_ && headroom <= lesson_->headroom))
    return {.prevents_kill = true};
  if (!lesson_) {
    const double while_acting = kSamplesToAct * interval_ * limit.forecast.bytes_per_second;
    lesson_ = {.limit = limit.sample, .headroom = std::max(while_acting, headroom / 2)};
  }
  if (now - lesson_->done_at < lesson_->cost) {
    lesson_->failed_at_headroom = headroom;
    return {.failure = "new workers take longer to start than to fill the memory again"};
  }
  lesson_->cost = 0;
  Replacement& asked = replacement_.emplace(
      Replacement{.headroom = headroom, .least_headroom = headroom, .most_headroom = headroom});
  for (const ProcessState* worker : workers) {
    asked.old_workers.insert(worker->sample.key);
    lesson_->parents.insert(worker->sample.parent);
  }
  return {.prevents_kill = true, .asks = true};
}

}  // namespace oomcast
