#include "exporters/text/job_summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <span>
#include <utility>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "exporters/text/advice.h"
#include "exporters/text/blame.h"
#include "exporters/text/causes.h"
#include "exporters/text/holders.h"
#include "exporters/text/job_records.h"
#include "exporters/text/messages.h"
#include "exporters/text/names.h"
#include "exporters/text/rescues.h"

namespace oomcast {
namespace {

constexpr size_t kMostSummaryLines = 16;
constexpr size_t kMostKills = 3;
constexpr size_t kMostHolders = 3;
constexpr size_t kMostRuns = 40;
constexpr size_t kMostOthers = 4;
constexpr size_t kMostWorkers = 32;

std::string outcome(const JobSummary& job) {
  const std::string after = format_duration(job.seconds);
  if (job.attachment) {
    return fmt::format("the job {} after {} of watching",
                       job.attachment->still_runs ? "still runs" : "ended", after);
  }
  if (!job.ending) return "the command ended unseen after " + after;
  if (job.ending->signal == 0)
    return fmt::format("the command exited with status {} after {}", job.ending->status, after);
  return fmt::format("the command died of signal {} ({}) after {}", job.ending->signal,
                     strsignal(job.ending->signal), after);
}

bool overran_stated_limit(const JobSummary& job) {
  return job.main && job.main->sample.advisory &&
         job.peak > static_cast<double>(job.main->sample.limit);
}

std::string verdict_text(const JobSummary& job) {
  std::string verdict(job.is_undecided ? "no verdict yet" : name_of(job.verdict));
  if (!overran_stated_limit(job)) return verdict;
  return verdict + (job.verdict == JobVerdict::healthy ? ", but" : ", and") +
         " over the limit that it was given";
}

// Where a job that was growing stood when it ended.
std::string forecast_text(const JobSummary& job) {
  if (job.verdict != JobVerdict::growing || !job.main || overran_stated_limit(job)) return "";
  const std::string place = short_name(job.main->sample);
  if (job.was_rescued) return "it was about to run out of " + place + " when it was rescued";
  const bool runs = job.attachment && job.attachment->still_runs;
  if (job.main->thrashing) return (runs ? "it is stuck at " : "it was stuck at ") + place;
  if (job.main->forecast.until_job_ends) return "it fits until the job ends, under " + place;
  const auto& kill = job.main->forecast.kill;
  if (!kill) return "";
  if (runs) return place + " runs out in " + countdown_words(*kill);
  return "if it had gone on, " + place + " would have run out in " + countdown_words(*kill);
}

std::string peak(const JobSummary& job) {
  std::string text = (job.peak_from_cgroup ? "" : "about ") + format_bytes(job.peak);
  if (job.main && job.main->sample.kind == DomainKind::cgroup)
    text += ", against " + short_name(job.main->sample);
  if (job.slurm_peak > 0)
    return text + "; Slurm, which kills by its own measure, counted " +
           format_bytes(job.slurm_peak);
  if (job.summed_rss > 1.2 * job.peak)
    text +=
        "; summed RSS, which counts shared and cached pages, said " + format_bytes(job.summed_rss);
  return text;
}

std::string unwatched_text(const JobSummary& job) {
  if (!job.attachment) return "";
  return "its first " + format_duration(job.attachment->seconds_before) +
         ". The peak for that time is estimated, without processes that had ended.";
}

std::vector<const ProcessState*> all_processes(const JobSummary& job) {
  std::vector<const ProcessState*> all;
  for (const auto* list : {&job.state.processes, &job.state.ended}) {
    for (const ProcessState& process : *list) all.push_back(&process);
  }
  return all;
}

int64_t highest_max_rss(const JobSummary& job) {
  int64_t most = 0;
  for (const ProcessState* process : all_processes(job))
    most = std::max(most, process->sample.memory.max_rss);
  return most;
}

// One line a rank, each slot with the highest MaxRSS of any process that held it.
std::vector<std::string> max_rss_of_ranks(const JobSummary& job) {
  struct Rank {
    int64_t trainer = 0;
    std::map<int32_t, int64_t> workers;
  };
  std::map<std::pair<std::string, int32_t>, Rank> ranks;
  for (const ProcessState* process : all_processes(job)) {
    const Identity& who = process->identity;
    if (who.role != Role::trainer && who.role != Role::worker) continue;
    Rank& rank = ranks[{who.workload.name, who.rank.value_or(0)}];
    int64_t& most = who.role == Role::trainer ? rank.trainer : rank.workers[who.slot];
    most = std::max(most, process->sample.memory.max_rss);
  }
  std::vector<std::string> lines;
  const bool several = !ranks.empty() && ranks.begin()->first.first != ranks.rbegin()->first.first;
  for (const auto& [key, rank] : ranks) {
    std::string line = fmt::format("{}rank {}: trainer {}", several ? key.first + " " : "",
                                   key.second, bytes_text(rank.trainer));
    size_t shown = 0;
    for (const auto& [slot, bytes] : rank.workers) {
      if (++shown <= kMostWorkers) line += (shown == 1 ? "; workers " : ", ") + bytes_text(bytes);
    }
    lines.push_back(line + (shown > kMostWorkers ? ", ..." : ""));
  }
  if (lines.size() > kMostSummaryLines) {
    lines[kMostSummaryLines] = fmt::format("and {} more ranks", lines.size() - kMostSummaryLines);
    lines.resize(kMostSummaryLines + 1);
  }
  return lines;
}

// The largest helpers, launchers and other programs, less those under a tenth of the job's largest.
std::string max_rss_of_others(const JobSummary& job) {
  std::map<std::pair<std::string, Identity>, int64_t> slots;
  for (const ProcessState* process : all_processes(job)) {
    const Identity& who = process->identity;
    if (who.role == Role::trainer || who.role == Role::worker) continue;
    const std::string role = who.role == Role::other ? "" : role_name(ref_of(*process)) + " ";
    int64_t& most = slots[{role + process->sample.facts.comm, who}];
    most = std::max(most, process->sample.memory.max_rss);
  }
  std::multimap<int64_t, std::string, std::greater<>> by_size;
  for (const auto& [slot, bytes] : slots) by_size.emplace(bytes, slot.first);
  const int64_t least = highest_max_rss(job) / 10;
  std::vector<std::string> parts;
  for (const auto& [bytes, name] : by_size) {
    if (bytes < least || parts.size() > kMostOthers) break;
    parts.push_back(parts.size() < kMostOthers ? name + " " + bytes_text(bytes) : "...");
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::vector<std::string> max_rss(const JobSummary& job) {
  std::vector<std::string> lines = max_rss_of_ranks(job);
  lines.push_back(max_rss_of_others(job));
  if (!job.main || job.main->sample.kind != DomainKind::cgroup) return lines;
  if (highest_max_rss(job) > job.main->sample.limit && !overran_stated_limit(job)) {
    lines.emplace_back(
        "RSS is above the limit because it counts libraries and other mapped files, which the "
        "kernel can drop or has charged to another cgroup.");
  }
  return lines;
}

std::vector<std::string> kill_lines(const JobSummary& job) {
  std::vector<std::string> lines;
  for (const KillReport& kill :
       std::span(job.kills).first(std::min(job.kills.size(), kMostKills))) {
    lines.push_back(describe_kill(kill, kill.victims.front(),
                                  short_name({.kind = kill.kind, .limit = kill.limit})));
  }
  if (job.kills.size() > kMostKills)
    lines.push_back(fmt::format("and {} more", job.kills.size() - kMostKills));
  if (job.kills.empty() && job.ending && job.ending->signal == SIGKILL)
    lines.emplace_back("no OOM kill was seen, so something else sent that signal");
  return lines;
}

std::string run_text(const JobRun& run) {
  std::string text =
      fmt::format("{} (pid {}): {}, {}, peak {}", run.name, run.pid, name_of(run.verdict),
                  format_duration(run.seconds), format_bytes(run.peak));
  if (run.cause != Cause::none) text += "; " + std::string(plain_words(run.cause));
  if (run.bytes_per_second > 0) text += ", " + format_rate(run.bytes_per_second);
  return run.holders.empty() ? text : text + ", in " + run.holders.front().objects.name;
}

// Of too many runs, the healthy ones are left out first.
std::vector<std::string> run_lines(const JobSummary& job) {
  if (std::ssize(job.runs) <= job.rescues.of(Rescue::Kind::restart).count + 1) return {};
  const auto healthy = std::ranges::count(job.runs, JobVerdict::healthy, &JobRun::verdict);
  const size_t troubled = job.runs.size() - static_cast<size_t>(healthy);
  size_t room_for_healthy = kMostRuns - std::min(troubled, kMostRuns);
  std::vector<std::string> lines;
  for (size_t i = 0; i < job.runs.size() && lines.size() < kMostRuns; ++i) {
    if (job.runs[i].verdict == JobVerdict::healthy) {
      if (room_for_healthy == 0) continue;
      --room_for_healthy;
    }
    lines.push_back(fmt::format("{}. {}", i + 1, run_text(job.runs[i])));
  }
  if (lines.size() < job.runs.size())
    lines.push_back(fmt::format("and {} more", job.runs.size() - lines.size()));
  return lines;
}

std::string cause_of(const JobSummary& job) {
  if (job.main && job.main->diagnosis.cause != Cause::none) {
    const Diagnosis& diagnosis = job.main->diagnosis;
    return cause_label(diagnosis.cause) + ". " + observations_text(diagnosis);
  }
  if (job.is_undecided) return "not known. It takes longer to tell whether the job grows or fits.";
  if (job.kills.empty()) return "none. No sustained growth was seen.";
  return "unknown. The kill came with no sustained growth before it.";
}

std::vector<std::string> holder_lines(const Diagnosis& diagnosis) {
  std::vector<std::string> lines(std::min(diagnosis.holders.size(), kMostHolders));
  for (size_t i = 0; i < lines.size(); ++i) lines[i] = holder_sentence(diagnosis.holders[i]);
  return lines;
}

std::string node_text(const JobSummary& job) {
  std::string text = job.crowded ? crowding_sentence(*job.crowded) : "";
  if (job.other_kills.empty()) return text;
  const size_t more = job.other_kills.size() - 1;
  return fmt::format("{}{}Outside the job, {} killed {}{}.", text, text.empty() ? "" : " ",
                     killer_words(job.other_kills.front().killer),
                     describe(ref_of(job.other_kills.front().victims.front())),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

std::vector<std::string> survivor_lines(const JobSummary& job) {
  std::vector<std::string> lines;
  for (const ProcessState& process : job.survivors) {
    if (lines.size() == kMostOthers) {
      lines.push_back(fmt::format("and {} more", job.survivors.size() - kMostOthers));
      break;
    }
    lines.push_back(describe(ref_of(process)) + ", RSS " + bytes_text(process.sample.memory.rss()));
  }
  if (!lines.empty() && !job.survivors_cgroup.empty())
    lines.push_back("They outlive the command, and stay under its limit in the cgroup " +
                    job.survivors_cgroup + ".");
  return lines;
}

}  // namespace

std::string crowding_sentence(const DomainState& crowded) {
  const DomainSample& domain = crowded.sample;
  const Diagnosis& diagnosis = crowded.diagnosis;
  const std::string place = domain.is().whole_node ? "The node's memory"
                            : domain.kind != DomainKind::cgroup
                                ? short_name(domain)
                                : "The shared limit of " + bytes_text(domain.limit);
  std::string text = place + " was filling for another reason: ";
  text +=
      diagnosis.cause == Cause::unknown ? "growth outside the job" : plain_words(diagnosis.cause);
  if (diagnosis.cause == Cause::neighbour && diagnosis.culprit)
    text += ", most of all in " + describe(*diagnosis.culprit);
  const auto& kill = crowded.forecast.kill;
  return text + (kill ? ", with " + format_duration(kill->seconds) + " left when last seen." : ".");
}

std::string closing_text(const JobSummary& job) {
  const std::string text = fmt::format("{}; {}: {}.", verdict_text(job), outcome(job),
                                       fmt::join(rescue_lines(job.rescues), "; "));
  const bool is_explained = job.main && job.verdict != JobVerdict::healthy;
  return is_explained ? text + " " + explanation(job.main->diagnosis) : text;
}

std::string summary_text(const JobSummary& job, std::string_view host) {
  std::string text = wrapped("",
                             printable(fmt::format("oomcast summary on {}: {}; {}", host,
                                                   verdict_text(job), outcome(job))),
                             2);
  const auto row = [&](std::string_view label, const std::vector<std::string>& lines) {
    for (const std::string& line : lines) {
      if (!line.empty()) text += summary_row(std::exchange(label, ""), line);
    }
  };
  row("Kill", kill_lines(job));
  row("Rescues", rescue_lines(job.rescues));
  row("Saved", save_lines(job.rescues, !job.kills.empty() && !job.attachment));
  row("Forecast", {forecast_text(job)});
  row("Runs", run_lines(job));
  row("Peak memory", {peak(job)});
  row("Not watched", {unwatched_text(job)});
  row("MaxRSS", max_rss(job));
  row("Cause", {cause_of(job)});
  if (job.main && (job.main->diagnosis.cause != Cause::none || !job.kills.empty())) {
    row("Holder", holder_lines(job.main->diagnosis));
    row("Remedy", {remedy_text(job.main->diagnosis)});
  }
  if (job.blame) row("Lines", blame_summary(*job.blame));
  row("Next time", {next_time(job)});
  row("Left running", survivor_lines(job));
  row("Node", {node_text(job)});
  if (job.state.health.source == "procfs")
    row("Source", {"/proc, without eBPF: copy-on-write and a kill's victim are estimates"});
  return text;
}

}  // namespace oomcast
