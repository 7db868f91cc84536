#include "agent/analysis/judge/verdict.h"

#include <algorithm>

#include "agent/analysis/judge/advice.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

// A fit can take the teeth of a level job for a slope, so this share of it must have been measured.
constexpr double kLeastMeasuredShare = 0.4;

bool is_borne_out(const Assessment& known) {
  return known.findings.cause != Cause::none &&
         known.findings.net_growth() >=
             kLeastMeasuredShare * known.forecast.bytes_per_second * known.findings.window_seconds;
}

// A job that is stuck at its limit cannot grow, so it has the rate that brought it there.
double rate_of(const Assessment& known) {
  const Findings& found = known.findings;
  if (known.forecast.bytes_per_second > 0 || !known.forecast.alarm || found.window_seconds <= 0)
    return known.forecast.bytes_per_second;
  return std::max(found.net_growth() / found.window_seconds, 0.0);
}

// Of a job or of one of its runs: the first kill, which often causes the others, or else how it
// last stood.
std::pair<JobVerdict, Condition> verdict_of(const JobKill* kill, const Condition& last) {
  if (kill == nullptr) return {last.growing ? JobVerdict::growing : JobVerdict::healthy, last};
  return {JobVerdict::killed,
          {.basis = kill->basis, .bytes_per_second = kill->basis ? rate_of(*kill->basis) : 0}};
}

// The victim's own run; else the last that had begun when the victim did.
const RunSpan* run_of(const JobKill& kill, const std::vector<RunSpan>& runs) {
  auto run = std::ranges::find(runs, kill.victim, &RunSpan::key);
  if (run != runs.end()) return &*run;
  run = std::ranges::upper_bound(runs, kill.victim.start_ns, {}, &RunSpan::began_ns);
  return run != runs.begin() ? &*(run - 1) : nullptr;
}

Cause cause_of(JobVerdict verdict, const Diagnosis& diagnosis) {
  if (verdict == JobVerdict::healthy) return Cause::none;
  return diagnosis.cause == Cause::none ? Cause::unknown : diagnosis.cause;
}

JobRun judge_run(const RunSpan& span, const JobFacts& facts) {
  const auto kill =
      std::ranges::find(facts.kills, &span, [&](auto& one) { return run_of(one, facts.runs); });
  const auto [verdict, condition] =
      verdict_of(kill != facts.kills.end() ? &*kill : nullptr, span.condition);
  const bool explained = verdict != JobVerdict::healthy && condition.basis;
  const Diagnosis diagnosis =
      explained ? conclude(*condition.basis, verdict).diagnosis : Diagnosis();
  const bool filled = verdict == JobVerdict::killed && explained &&
                      condition.basis->sample.id == facts.measured.limit_id &&
                      facts.measured.peak_from_cgroup;
  return {.name = span.name,
          .pid = span.key.pid,
          .seconds = to_seconds(span.ended_ns - span.began_ns),
          .peak = filled ? facts.measured.peak : std::min(span.peak, facts.measured.peak),
          .verdict = verdict,
          .cause = cause_of(verdict, diagnosis),
          .bytes_per_second = explained ? condition.bytes_per_second : 0,
          .holders = diagnosis.holders};
}

// The growth that a rescue has cut short; else the last run that grew; else the largest.
const Condition& worst_condition(const JobFacts& facts) {
  if (facts.rescued) return *facts.rescued;
  const Condition* worst = &facts.last;
  double largest = 0;
  for (const RunSpan& run : facts.runs) {
    if (!run.condition.basis) continue;
    if (run.condition.growing || (!worst->growing && run.peak >= largest)) worst = &run.condition;
    largest = std::max(largest, run.peak);
  }
  return *worst;
}

// The peak so far is no guide to a job that goes on, unless it is known to fit.
bool may_rise(const JobSummary& job, JobEnd end) {
  return end == JobEnd::to_come && (!job.main || job.main->forecast.outlook != Outlook::fits);
}

std::pair<Sizing, std::optional<double>> size_of(const JobSummary& job, const Assessment* basis,
                                                 JobEnd end) {
  const Diagnosis diagnosis = job.main ? job.main->diagnosis : Diagnosis();
  if (diagnosis.limit_needed) return {Sizing::any_run, diagnosis.limit_needed};
  if (diagnosis.limit_until_end) return {Sizing::time_limit, diagnosis.limit_until_end};
  const bool failed = end != JobEnd::completed;
  const bool ran_out = job.was_rescued || job.verdict == JobVerdict::killed ||
                       (failed && basis != nullptr && basis->forecast.alarm);
  if (job.is_undecided) return {Sizing::any_run, std::nullopt};
  if (!ran_out && !may_rise(job, end)) {
    const bool grows =
        job.verdict == JobVerdict::growing || (basis != nullptr && basis->findings.steady);
    return {grows    ? Sizing::this_long
            : failed ? Sizing::this_far
                     : Sizing::any_run,
            limit_for_peak(std::max(job.peak, job.slurm_peak))};
  }
  if (basis == nullptr) return {Sizing::any_run, std::nullopt};
  return {diagnosis.cause == Cause::neighbour ? Sizing::crowded_out
          : !basis->sample.is().memory        ? Sizing::more_shm
          : diagnosis.over_node               ? Sizing::over_node
          : grows_without_end(*basis)         ? Sizing::no_end
                                              : Sizing::any_run,
          std::nullopt};
}

// Whether a limit is under an alarm, or has an estimate that the measured growth bears out. That
// must have stood for long without a break, unless the growth `persists` through breaks.
bool is_running_out(const Assessment& known, bool persists) {
  const Forecast& forecast = known.forecast;
  return forecast.alarm ||
         (forecast.kill && (persists || !forecast.tentative) && is_borne_out(known));
}

}  // namespace

Condition judge_condition(const Condition& own, const std::vector<SharedAssessment>& filled,
                          bool persists) {
  const auto is_heading = [&](const Assessment& known) {
    return is_running_out(known, persists) ||
           (known.forecast.until_job_ends && known.findings.cause != Cause::none);
  };
  // A limit that the job is stuck at or runs out of soonest; else a /dev/shm that it fills.
  const auto urgency = [&](const SharedAssessment& known) {
    const auto& kill = known->forecast.kill;
    return std::tuple(!known->thrashing, !is_heading(*known), kill ? kill->seconds : INFINITY,
                      known->sample.is().memory || known->findings.cause == Cause::none);
  };
  const double own_rate = own.basis ? rate_of(*own.basis) : 0;
  const auto nearest = std::ranges::min_element(filled, {}, urgency);
  if (nearest != filled.end() && is_heading(**nearest)) {
    const bool with_others = (*nearest)->findings.growth.neighbours > 0 && own_rate > 0;
    return {*nearest, true, false, std::min(rate_of(**nearest), with_others ? own_rate : INFINITY)};
  }
  if (!own.basis) return {};
  const Assessment& alone = *own.basis;
  const bool leaks =
      persists && alone.findings.steady && is_borne_out(alone) && grows_without_end(alone);
  if (leaks || is_running_out(alone, persists)) return {own.basis, true, own.own_memory, own_rate};
  if (nearest != filled.end() && !std::get<3>(urgency(*nearest))) return {*nearest};
  return {own.basis, false, own.own_memory};
}

JobSummary judge_job(const JobFacts& facts, JobEnd end) {
  JobSummary job{facts.measured};
  const JobRecord earlier = facts.earlier.value_or(JobRecord());
  job.peak = std::max(job.peak, earlier.peak);
  job.slurm_peak = std::max(job.slurm_peak, earlier.slurm_peak);
  job.summed_rss = std::max(job.summed_rss, earlier.summed_rss);
  const JobKill* kill = facts.kills.empty() ? nullptr : &facts.kills.front();
  const auto [verdict, condition] = verdict_of(kill, worst_condition(facts));
  if (earlier.verdict > verdict) {  // the worse part stands, for as long as the whole
    const auto peaks = std::tuple(job.peak, job.slurm_peak, job.summed_rss);
    static_cast<JobRecord&>(job) = earlier;
    job.ended_unix_ns = facts.measured.ended_unix_ns;
    job.oldest_start_ns = facts.measured.oldest_start_ns;
    std::tie(job.peak, job.slurm_peak, job.summed_rss) = peaks;
    if (job.ask_for)
      job.ask_for = std::max(*job.ask_for, limit_for_peak(std::max(job.peak, job.slurm_peak)));
    return job;
  }

  job.verdict = verdict;
  if (kill != nullptr) job.killer = kill->killer;
  if (condition.basis)
    job.main = conclude(*condition.basis, verdict, std::max(job.peak, job.slurm_peak));
  job.main_time = condition.basis ? condition.basis->findings.now.t : 0;
  job.main_is_shared = condition.own_memory;
  const Diagnosis diagnosis = job.main ? job.main->diagnosis : Diagnosis();
  job.cause = cause_of(verdict, diagnosis);
  job.bytes_per_second = condition.bytes_per_second;
  job.holder = diagnosis.holders.empty() ? "" : diagnosis.holders.front().objects.name;
  job.was_rescued = facts.rescued.has_value();
  job.is_undecided = verdict == JobVerdict::healthy && may_rise(job, end);
  const auto [sizing, ask_for] = size_of(job, condition.basis.get(), end);
  job.sizing = sizing;
  job.ask_for = facts.node_bytes > 0 && ask_for > facts.node_bytes ? facts.node_bytes : ask_for;
  for (const RunSpan& run : facts.runs) {
    if (facts.runs.size() > 1) job.runs.push_back(judge_run(run, facts));
  }
  return job;
}

}  // namespace oomcast
