#include "exporters/json/received.h"

#include <algorithm>
#include <cmath>
#include <ctime>

#include "agent/base/text.h"

namespace oomcast::json {
namespace {

ProcessState to_process(const Process& in) {
  ProcessSample sample{.key = {in.pid}, .facts = {.comm = in.comm}};
  sample.memory.anon = static_cast<int64_t>(in.rss.value_or(0));
  sample.memory.max_rss = static_cast<int64_t>(in.max_rss.value_or(0));
  if (in.cow) sample.cow_copied = static_cast<int64_t>(*in.cow);
  sample.cow_estimated = in.cow_estimated;
  sample.counted_from_start = in.counted_from_start.value_or(false);
  return {sample, {in.workload, named(in.role, Role::other), in.rank, in.worker.value_or(0)}};
}

Holder to_holder(const HeldBy& in) {
  return {.process = ref_of(to_process(in.process)),
          .objects = {.name = in.name, .type = in.type, .item_type = in.item_type},
          .items = in.items,
          .items_per_second = in.items_per_second,
          .bytes = in.bytes,
          .bytes_per_second = in.bytes_per_second};
}

DomainState to_domain(const Domain& in) {
  DomainState domain{.sample = {.kind = named(in.kind, DomainKind::cgroup),
                                .cgroup = in.cgroup,
                                .limit = static_cast<int64_t>(in.limit.value_or(0)),
                                .swap_limit = in.swap_limit,
                                .high = in.throttle,
                                .advisory = !in.enforced,
                                .killer = named(in.killer, Killer::kernel)},
                     .diagnosis = {.cause = named(in.cause, Cause::unknown),
                                   .evidence = {{.text = in.evidence}},
                                   .remedies = {{.text = in.remedy}},
                                   .workers_that_fit = in.workers_that_fit,
                                   .limit_needed = in.limit_needed},
                     .thrashing = in.thrashing};
  for (const std::string& name : in.workloads) domain.workloads.emplace_back(in.place).name = name;
  if (in.culprit.pid != 0) domain.diagnosis.culprit = ref_of(to_process(in.culprit));
  std::ranges::transform(in.holders, std::back_inserter(domain.diagnosis.holders), to_holder);
  return domain;
}

Blame to_blame(const Stacks& in) {
  Blame blame = in;
  for (const auto* lines : {&in.own, &in.elsewhere, &in.startup}) {
    for (const StackLine& line : *lines) {
      blame.lines.emplace_back(line).origin = named(line.origin_name, Origin::unread);
      blame.lines.back().startup = lines == &in.startup;
    }
  }
  std::ranges::stable_sort(blame.lines, std::greater(),
                           [](auto& line) { return line.held.total(); });
  for (const int32_t pid : in.gc_disabled_pids) blame.collectors.push_back({pid, false});
  return blame;
}

}  // namespace

std::optional<int64_t> unix_ns(const std::string& time) {
  std::tm utc{};
  const char* rest = strptime(time.c_str(), "%Y-%m-%dT%H:%M:%S", &utc);
  if (rest == nullptr || !time.ends_with('Z') || utc.tm_year < 70 || utc.tm_year >= 300) return {};
  const std::string_view fraction(rest, &time.back());
  const double part = fraction.starts_with('.') ? parse_number<double>(fraction).value_or(0) : 0;
  return timegm(&utc) * 1'000'000'000 + std::llround(std::min(part, 1.0) * 1e9);
}

KillReport to_report(const Kill& kill, bool has_stacks) {
  KillReport report{.unix_ns = unix_ns(kill.time).value_or(0),
                    .kind = named(kill.kind, DomainKind::cgroup),
                    .cgroup = kill.cgroup,
                    .limit = kill.limit,
                    .group = kill.group,
                    .trigger_pid = kill.trigger_pid,
                    .witness = named(kill.witness, Witness::probe),
                    .warning_seconds = kill.warning_seconds,
                    .killer = named(kill.killer, Killer::kernel),
                    .sender = kill.sender};
  std::ranges::transform(kill.victims, std::back_inserter(report.victims), to_process);
  if (report.victims.empty()) report.victims = {to_process(kill.victim)};
  std::ranges::transform(kill.processes, std::back_inserter(report.processes), to_process);
  if (kill.domain) report.domain = to_domain(*kill.domain);
  for (const HistoryPoint& point : kill.history) {
    Moment& moment = report.history.emplace_back(point);
    if (point.seconds && point.earliest && point.latest)
      moment.forecast = {*point.seconds, *point.earliest, *point.latest};
  }
  if (has_stacks) report.blame = to_blame(kill.stacks);
  return report;
}

JobRecord to_record(const Job& job) {
  JobRecord record = job;
  record.began_unix_ns = unix_ns(job.began).value_or(0);
  record.ended_unix_ns = unix_ns(job.ended).value_or(0);
  record.peak_from_cgroup = !job.peak_estimated;
  record.verdict = named(job.verdict_name, JobVerdict::growing);
  if (!job.killer_name.empty()) record.killer = named(job.killer_name, Killer::other);
  record.cause = named(job.cause_name, Cause::unknown);
  record.sizing = named(job.sizing_name, Sizing::any_run);
  return record;
}

}  // namespace oomcast::json
