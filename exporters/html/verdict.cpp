#include "exporters/html/verdict.h"

#include <fmt/format.h>

#include <set>

#include "exporters/text/advice.h"
#include "exporters/text/causes.h"
#include "exporters/text/curve.h"
#include "exporters/text/names.h"
#include "exporters/text/rescues.h"

namespace oomcast::report {
namespace {

// A pod's or a Slurm step's path is too long for a sentence. The page also gives it in full.
std::string shortened(const std::string& place) {
  constexpr size_t kLongest = 40;
  return place.size() > kLongest ? "its cgroup" : place;
}

std::string cause_suffix(Cause cause) {
  const bool explains =
      cause != Cause::none && cause != Cause::page_cache && cause != Cause::unknown;
  return explains ? ": " + std::string(plain_words(cause)) : "";
}

// The job, or the domain if it holds several.
std::string subject_of(const DomainState& domain) {
  if (domain.workloads.size() == 1) return workload_name(domain.workloads.front());
  if (domain.sample.is().whole_node) return "The host";
  if (!domain.sample.is().memory) return "A job";
  const std::string shared = workload_name(common_to(domain));  // "job 4711", "pod team/bert-0"
  return shared.empty() ? "A cgroup" : shared;
}

// Who died, and how that is known.
std::string kill_sentence(const KillReport& report) {
  const std::string victim = describe(ref_of(report.victims.front()));
  const std::string place = shortened(long_name({.kind = report.kind, .cgroup = report.cgroup}));
  const std::string limit = report.limit > 0 ? " at " + bytes_text(report.limit) : "";
  const size_t others = report.victims.size() - 1;
  const std::string group = others > 0 ? fmt::format(" and {} more", others) : "";
  if (report.witness == Witness::silence) {
    return fmt::format(
        "The recording stops short just as {} was about to run out{}. The kill is presumed, not "
        "seen; the likely victim is {}.",
        place, limit, victim);
  }
  if (report.killer != Killer::kernel) {
    return fmt::format("{}{} was {}killed by {} as {} filled up.", victim, group,
                       report.witness == Witness::probe ? "" : "most likely ",
                       report.killer == Killer::other ? report.sender : killer_words(report.killer),
                       place);
  }
  if (report.witness == Witness::counter) {
    return fmt::format(
        "The kernel counted a kill when {} ran out{}. The victim is inferred: {}{} ended at that "
        "moment.",
        place, limit, victim, group);
  }
  return fmt::format("The kernel killed {}{} when {} ran out{}.", victim, group, place, limit);
}

void word_kill(const DomainSummary& summary, Verdict& verdict) {
  const KillReport& report = summary.kills.front().report;
  const ProcessState& victim = report.victims.front();
  const Workload& job = victim.identity.workload;
  verdict.place = long_name({.kind = report.kind, .cgroup = report.cgroup});
  verdict.headline = fmt::format("{} was {}OOM-killed{}",
                                 job.name.empty() ? victim.sample.facts.comm : workload_name(job),
                                 report.witness == Witness::silence ? "probably " : "",
                                 report.domain ? cause_suffix(report.domain->diagnosis.cause) : "");
  verdict.summary = kill_sentence(report);
  if (report.warning_seconds) {
    verdict.summary += " It was forecast " + format_duration(*report.warning_seconds) + " ahead.";
  } else if (report.domain && report.domain->thrashing) {
    verdict.summary += " The job was stuck at the limit by then, so no forecast stood.";
  } else if (report.domain) {
    verdict.summary += " No alarm stood at the time.";
  }
  if (summary.kill_count > 1)
    verdict.summary += fmt::format(" This was the first of {} kills here.", summary.kill_count);
  if (!report.domain) {
    verdict.evidence = "No watched job was under this limit, so the cause is unknown.";
    verdict.remedy = "Run the job under oomcast run, or name it to the agent with --match.";
  }
}

void word_forecast(const DomainState& domain, const Countdown& kill, Verdict& verdict) {
  const DomainSample& sample = domain.sample;
  const std::string_view event = !sample.is().memory ? "a full /dev/shm"
                                 : sample.advisory   ? "its stated limit"
                                                     : "an OOM kill";
  verdict.headline = fmt::format("{} was heading for {}{}", subject_of(domain), event,
                                 cause_suffix(domain.diagnosis.cause));
  verdict.summary = fmt::format("When last seen, {} was to run out in {}.",
                                shortened(verdict.place), countdown_words(kill));
  if (domain.forecast.victim && !sample.advisory)
    verdict.summary += " The likely victim was " + describe(*domain.forecast.victim) + ".";
}

void word_without_kill(const DomainSummary& summary, const DomainState& domain, Verdict& verdict) {
  const DomainSample& sample = domain.sample;
  const std::string subject = subject_of(domain);
  const std::string cause = cause_suffix(domain.diagnosis.cause);
  const std::string peak =
      fmt::format("{} peaked at {}, {:.0f}% of {}.",
                  summary.job_only ? "Its processes" : "Use in " + shortened(verdict.place),
                  format_bytes(summary.peak), 100 * summary.fullest, bytes_text(sample.capacity()));
  if (summary.outcome == Outcome::running_out && domain.forecast.kill) {
    word_forecast(domain, *domain.forecast.kill, verdict);
  } else if (summary.outcome == Outcome::full && !sample.is().memory) {
    const bool seen_full = summary.fullest >= kShmFull;
    verdict.headline = fmt::format("/dev/shm {}{}", seen_full ? "filled up" : "was about to fill",
                                   domain.workloads.size() == 1 ? " under " + subject : "");
    verdict.summary = peak + (seen_full ? "" : " It was due to be full by the next sample.");
  } else if (summary.outcome == Outcome::full) {
    verdict.headline = subject + " went over its stated limit" + cause;
    verdict.summary = peak;
  } else if (summary.outcome == Outcome::thrashing) {
    verdict.headline = subject + " was stuck at its memory limit" + cause;
    verdict.summary = fmt::format("It was stuck for {} in all, and nothing was killed. {}",
                                  format_duration(summary.thrashing_seconds), peak);
  } else if (summary.outcome == Outcome::growing && summary.was_rescued) {
    verdict.headline = subject + " kept growing, and had to be rescued" + cause;
    verdict.summary = "It was about to run out of memory when it was rescued. " + peak;
  } else if (summary.outcome == Outcome::growing) {
    verdict.headline = subject + " kept growing" + cause;
    verdict.summary = fmt::format("When last seen, it grew by {}. {}",
                                  format_rate(domain.forecast.bytes_per_second), peak);
  } else if (summary.outcome == Outcome::incomplete) {
    verdict.headline =
        "The recording is incomplete" +
        (domain.workloads.size() == 1 ? ": how " + subject + " ended is unknown" : "");
    verdict.summary = peak + " That is only up to where the recording stops.";
  } else if (summary.outcome == Outcome::withdrawn) {
    verdict.headline = subject + " did not run out, though it was forecast to";
    verdict.summary = fmt::format("An alarm stood for {} in all, and ended. {}",
                                  format_duration(summary.warned_seconds), peak);
  } else {
    // The headline names the domain, since another domain may have killed the job.
    verdict.headline = fmt::format(
        "{} had room{}",
        nth(sample.kind, "The cgroup", "The host", "/dev/shm", "The job's --mem", "Its NUMA nodes"),
        domain.workloads.size() == 1 ? " for " + subject : "");
    verdict.summary = peak + " No alarm was raised.";
  }
  if (sample.advisory) verdict.summary += " Nothing enforced this limit.";
}

std::string rescues_text(const Rescues& rescues) {
  std::vector<std::string> lines = rescue_lines(rescues);
  const std::vector<std::string> saves = save_lines(rescues, false);
  if (!saves.empty()) lines.push_back(fmt::format("saved: {}", fmt::join(saves, "; ")));
  for (std::string& line : lines)
    line = static_cast<char>(std::toupper(line[0])) + line.substr(1) + ".";
  return fmt::format("{}", fmt::join(lines, " "));
}

}  // namespace

Verdict verdict_on(const DomainSummary& summary) {
  Verdict verdict;
  if (summary.basis) {
    const DomainState& domain = summary.basis->domain;
    verdict = {
        .place = long_name(domain.sample),
        .evidence = evidence_text(domain.diagnosis),
        .remedy = summary.outcome == Outcome::incomplete ? "" : remedy_text(domain.diagnosis)};
    if (summary.kills.empty()) word_without_kill(summary, domain, verdict);
    if (summary.job_only) verdict.place = "the job's processes in " + verdict.place;
  }
  if (!summary.kills.empty()) word_kill(summary, verdict);
  verdict.rescues = rescues_text(summary.rescues);
  if (!summary.node.empty()) verdict.place = summary.node + ": " + verdict.place;
  return verdict;
}

Verdict verdict_on(const RecordingSummary& recording) {
  if (recording.curve) {
    const CurveWords words = curve_words(*recording.curve);
    return {.place = recording.curve->origin.column,
            .headline = words.headline,
            .summary = words.summary,
            .evidence = words.source};
  }
  if (!recording.domains.empty()) {
    Verdict verdict = verdict_on(recording.domains.front());
    if (!recording.nodes.empty()) {
      const NodeSummary& worst = recording.nodes.front();
      const auto alike = std::ranges::count(recording.nodes, worst.outcome, &NodeSummary::outcome);
      if (worst.outcome == Outcome::healthy) {
        verdict.headline = fmt::format("The job stayed within its memory on all {} nodes", alike);
      } else if (worst.name != recording.domains.front().node) {
        verdict = {.headline = "Nothing was recorded on " + worst.name};
      } else {
        verdict.headline += fmt::format(" (on {} of {} nodes)", alike, recording.nodes.size());
      }
      return verdict;
    }
    if (recording.domains.front().outcome != Outcome::healthy) return verdict;
    std::set<std::string> jobs;
    bool all_healthy = true;  // else one command was recorded, and others ran short
    for (const DomainSummary& summary : recording.domains) {
      all_healthy = all_healthy && summary.outcome == Outcome::healthy;
      if (summary.outcome != Outcome::healthy) continue;
      for (const SlotSummary& slot : summary.slots)
        jobs.insert(workload_name(slot.latest.identity.workload));
    }
    verdict.headline =
        jobs.size() != 1 && all_healthy
            ? "Nothing ran short of memory"
            : (jobs.size() == 1 ? *jobs.begin() : "The job") + " stayed within its memory";
    return verdict;
  }
  if (!recording.recorded)
    return {.headline = "No OOM kills", .summary = "The list of kill reports is empty."};
  if (recording.samples == 0)
    return {.headline = "Nothing was recorded", .summary = "The file holds no whole sample."};
  return {.headline = "No job was seen",
          .summary = "No sample holds a watched process, and nothing was killed.",
          .remedy = "Run the job under oomcast run, or name it to the agent with --match."};
}

}  // namespace oomcast::report
