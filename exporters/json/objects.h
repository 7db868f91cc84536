// The fields of each JSON object, for both writing and reading. docs/api.md describes them.
//
// `io` is the Writer of json.cpp or the Reader of read.cpp. The Reader passes a default `from`,
// and uses only the types of the values.
//   io(key, value)                      a field that is only written
//   io(key, value, member[, required])  one that is also read, into `member`
//   io.object(key, function)            a nested object that is read into the same struct
//   io.flat(value, member or nullptr)   the fields of `value`, in this object
//   io.has(condition)                   guards a field that is sometimes left out
// Doubles are written to three decimals, enums by name, and text in its printable form.
#pragma once

#include <algorithm>
#include <cmath>

#include "exporters/json/json.h"
#include "exporters/json/received.h"
#include "exporters/text/advice.h"
#include "exporters/text/holders.h"
#include "exporters/text/names.h"
#include "exporters/text/native.h"

namespace oomcast::json {

inline constexpr bool kRequired = true;  // in a kill report; `top` requires nothing

template <typename T>
std::optional<T> only_if(bool known, T value) {
  return known ? std::optional(std::move(value)) : std::nullopt;
}

inline std::optional<std::string_view> unless_empty(std::string_view text) {
  return only_if(!text.empty(), text);
}

inline std::optional<int64_t> whole(std::optional<double> bytes) {
  return only_if<int64_t>(bytes.has_value(), std::llround(bytes.value_or(0)));
}

template <typename T, typename Member>
std::optional<Member> part(const std::optional<T>& value, Member T::*member) {
  return value ? std::optional((*value).*member) : std::nullopt;
}

void fields(auto& io, const Container& from) {
  io("namespace", unless_empty(from.name_space), &Container::name_space);
  io("pod", unless_empty(from.pod), &Container::pod);
  io("container", unless_empty(from.container), &Container::container);
}

// A domain lists its workloads' names apart, so it has only the fields that place them.
void fields(auto& io, const Workload& from, bool with_name = true) {
  if (with_name) io("workload", unless_empty(from.name), &Workload::name);
  io.flat(from.in, &Workload::in);
  io("hpc_job", unless_empty(from.hpc_job), &Workload::hpc_job);
  io("hpc_step", unless_empty(from.hpc_step), &Workload::hpc_step);
}

void fields(auto& io, const ProcessRef& from) {
  const Identity& who = from.identity;
  io("pid", from.pid, &Process::pid, kRequired);
  io("comm", from.comm, &Process::comm);
  io("role", who.role, &Process::role);
  io("rank", who.rank, &Process::rank);
  io("worker", only_if(who.role == Role::worker, who.slot), &Process::worker);
  io("uid", from.uid);
  io.flat(who.workload, &Process::workload);
}

void fields(auto& io, const Mappings& from) {
  for (size_t i = 0; i < kMappingCalls.size(); ++i) {
    io.object(kMappingCalls.at(i), [&](auto& call) {
      call("calls", from.calls.at(i));
      call("bytes", from.bytes.at(i));
    });
  }
}

void fields(auto& io, const ProcessState& from) {
  const ProcessSample& sample = from.sample;
  fields(io, ref_of(from));
  io("parent_pid", sample.parent.pid, &Process::parent_pid);
  io("cgroup", sample.cgroup, &Process::cgroup);
  io("rss_bytes", sample.memory.rss(), &Process::rss);
  io("rss_anon_bytes", sample.memory.anon);
  io("rss_file_bytes", sample.memory.file);
  io("rss_shmem_bytes", sample.memory.shmem);
  io("swap_bytes", sample.memory.swap);
  io("page_table_bytes", sample.memory.page_tables);
  io("max_rss_bytes", sample.memory.max_rss, &Process::max_rss);
  io("rss_growth_bytes_per_second", whole(part(from.rss_trend, &Trend::bytes_per_second)),
     &Process::growth);
  io("rss_monotonicity", part(from.rss_trend, &Trend::monotonicity));
  io("oom_score_adj", sample.oom_score_adj);
  io("minor_faults", sample.minor_faults);
  io("major_faults", sample.major_faults);
  io("cow_copied_bytes", sample.cow_copied, &Process::cow);
  io("cow_estimated", sample.cow_estimated, &Process::cow_estimated);
  io("cow_error_bytes", sample.cow_error);
  io("mmap_bytes", sample.mappings ? std::optional(sample.mappings->bytes[0]) : std::nullopt);
  io("mappings", sample.mappings);
  io("counted_from_start", sample.counted_from_start, &Process::counted_from_start);
}

struct EndedProcess : ProcessState {};

void fields(auto& io, EndedProcess from) {
  ProcessSample& sample = from.sample;
  sample.memory = {.max_rss = sample.memory.max_rss};
  fields(io, static_cast<const ProcessState&>(from));
  io("lifetime_seconds",
     sample.end_ns ? Figure(to_seconds(*sample.end_ns - sample.key.start_ns)) : std::nullopt);
}

void fields(auto& io, const std::optional<Countdown>& from) {
  const bool foreseen = io("seconds_to_kill", part(from, &Countdown::seconds), &TimeLeft::seconds);
  io("earliest_seconds", part(from, &Countdown::earliest), &TimeLeft::earliest, foreseen);
  io("latest_seconds", part(from, &Countdown::latest), &TimeLeft::latest, foreseen);
}

void fields(auto& io, const Forecast& from) {
  fields(io, from.kill);
  io("outlook", from.outlook, &Domain::outlook);
  io("alarm", from.alarm, &Domain::alarm);
  io("fits_until_job_ends", from.until_job_ends, &Domain::until_job_ends);
  io("safe_seconds", from.safe_seconds);
  io("job_seconds_left", from.job_seconds_left);
  io("shape", from.shape, &Domain::shape);
  io("growth_bytes_per_second", whole(from.bytes_per_second), &Domain::growth);
  io("plateau_bytes", whole(from.plateau), &Domain::plateau);
  io("period_seconds", from.period);
  io("swing_bytes", whole(from.swing));
  io("victim_pid", part(from.victim, &ProcessRef::pid));
  io("victim", from.victim, &Domain::victim);
}

void fields(auto& io, const Parts& from) {
  for (const auto& [name, member] : kPartNames) io(name, whole(from.*member), member);
}

void fields(auto& io, const StackFrame& from) {
  io("file", from.file, &StackFrame::file);
  io("line", only_if(from.line > 0, from.line), &StackFrame::line);
  io("function", from.function, &StackFrame::function);
}

void fields(auto& io, const StackBytes& from) {
  io("bytes", from.total());
  io("new_bytes", from.fresh, &StackBytes::fresh, kRequired);
  io("copied_bytes", from.copied, &StackBytes::copied, kRequired);
  io("shared_bytes", from.shared, &StackBytes::shared, kRequired);
}

struct ListedLine : BlamedLine {
  double share = 0;
  bool with_stack = true;
};

void fields(auto& io, const ListedLine& from) {
  if (io.has(from.has_frame())) io.flat(from.at, &StackLine::at);
  io.flat(from.held, &StackLine::held);
  io("share", only_if(!from.startup, from.share));
  io("origin", from.origin, &StackLine::origin_name);
  io("pids", from.pids);
  io("uses_holder", from.uses_holder);
  io("library", unless_empty(library_name(from.library)));
  if (io.has(from.with_stack)) io("stack", from.stack, &StackLine::stack);
}

// `blame` has the user's own lines that grew, and `stacks` all the rest.
void fields(auto& io, const Blame& from, bool with_stacks = true) {
  std::vector<ListedLine> own, elsewhere, startup;
  for (const BlamedLine& line : from.lines) {
    auto& list = line.startup ? startup : line.origin == Origin::own ? own : elsewhere;
    list.push_back({line, from.share_of(line), with_stacks});
  }
  std::vector<int32_t> gc_disabled;
  for (const Collector& collector : from.collectors) {
    if (!collector.enabled) gc_disabled.push_back(collector.pid);
  }
  io("blame", own, &Stacks::own);
  io.object("stacks", [&](auto& stacks) {
    stacks("seconds", to_seconds(from.time_ns - from.began_ns));
    stacks("sample_bytes", from.sample_bytes, &Stacks::sample_bytes, kRequired);
    stacks.flat(from.all, &Stacks::all);
    stacks("growth_bytes", from.growth());
    stacks("coverage", from.coverage());
    stacks("elsewhere", elsewhere, &Stacks::elsewhere);
    stacks("startup", startup, &Stacks::startup);
    stacks("gc_disabled_pids", gc_disabled, &Stacks::gc_disabled_pids);
    stacks("notes", from.notes, &Stacks::notes);
  });
}

void fields(auto& io, const ProcessGrowth& from) {
  fields(io, from.process);
  io("growth_bytes", whole(from.bytes));
}

void fields(auto& io, const Holder& from) {
  const HeldObjects& held = from.objects;
  io.flat(from.process, &HeldBy::process);
  io("name", held.name, &HeldBy::name);
  io("type", held.type, &HeldBy::type);
  io("item_type", unless_empty(held.item_type), &HeldBy::item_type);
  io("kind", held.keeping);
  io("library", unless_empty(library_name(held.library)));
  io("module", unless_empty(held.module));
  io("variable", unless_empty(from.native ? from.native->variable : ""));
  io("sure", only_if(from.native.has_value(), from.native && from.native->is_sure));
  io("scope", held.scope);
  io("items", from.items, &HeldBy::items);
  io("items_per_second", from.items_per_second, &HeldBy::items_per_second);
  io("capacity", only_if(held.capacity > 0, held.capacity));
  io("bytes", whole(from.bytes), &HeldBy::bytes);
  io("bytes_per_second", whole(from.bytes_per_second), &HeldBy::bytes_per_second);
  io("processes", from.processes);
  io("share", from.share);
  io("text", holder_sentence(from), &HeldBy::text);
}

inline std::vector<Holder> holders_in(const std::optional<DomainState>& domain) {
  return domain ? domain->diagnosis.holders : std::vector<Holder>();
}

void fields(auto& io, const Diagnosis& from) {
  io("cause", from.cause, &Domain::cause);
  io("evidence", evidence_text(from), &Domain::evidence);
  io("observations", observations_text(from), &Domain::observations);
  io("remedy", remedy_text(from), &Domain::remedy);
  io("culprit", from.culprit, &Domain::culprit);
  io("window_seconds", from.window_seconds);
  io("growth_bytes", from.growth);
  io("top_growers", from.top_growers);
  io("workers_that_fit", from.workers_that_fit, &Domain::workers_that_fit);
  io("limit_needed_bytes", whole(from.limit_needed), &Domain::limit_needed);
  io("limit_until_job_ends_bytes", whole(from.limit_until_end));
  io("holders", from.holders, &Domain::holders);
  if (from.blame) io.flat(*from.blame, nullptr, /*with_stacks=*/false);
}

void fields(auto& io, const DomainState& from) {
  const DomainSample& sample = from.sample;
  std::vector<std::string> names(from.workloads.size());
  std::ranges::transform(from.workloads, names.begin(), &Workload::name);
  io("kind", sample.kind, &Domain::kind);
  io("cgroup", sample.cgroup, &Domain::cgroup);
  io("device", unless_empty(device_name(sample)), &Domain::device);
  io("workloads", names, &Domain::workloads);
  io.flat(common_to(from), &Domain::place, /*with_name=*/false);
  io("limit_bytes", sample.limit, &Domain::limit, kRequired);
  io("killer", sample.killer, &Domain::killer);
  io("threshold_bytes", sample.capacity());
  io("limit_enforced", !sample.advisory, &Domain::enforced);
  io("unreclaimable_bytes", sample.unreclaimable(), &Domain::used);
  io("anon_bytes", sample.anon);
  io("shmem_bytes", sample.shmem);
  io("kernel_bytes", sample.kernel);
  io("locked_file_bytes", sample.locked);
  io("unitemised_bytes", sample.unitemised);
  io("page_cache_bytes", sample.page_cache);
  io("dirty_bytes", sample.dirty);
  io("swap_bytes", sample.swap);
  io("swap_limit_bytes", sample.swap_limit, &Domain::swap_limit);
  io("headroom_bytes", sample.headroom(), &Domain::headroom);
  io("throttle_bytes", only_if(sample.high > 0, sample.high), &Domain::throttle);
  io("oom_kill_disabled", sample.kill_disabled);
  io("thrashing", from.thrashing, &Domain::thrashing);
  io("at_risk", from.at_risk, &Domain::at_risk);
  io("runs_out_first", from.first);
  io.object("forecast", [&](auto& forecast) { fields(forecast, from.forecast); });
  io.object("diagnosis", [&](auto& diagnosis) { fields(diagnosis, from.diagnosis); });
}

void fields(auto& io, const ProbeStatus& from) {
  io("name", from.name, &Probe::name);
  io("attached", from.attached, &Probe::attached);
  io("detail", from.detail);
}

void fields(auto& io, const NodeState& from) {
  std::vector<EndedProcess> ended;
  for (const ProcessState& process : from.ended) ended.push_back({process});
  io("schema", kJsonSchema);
  io("source", from.health.source, &Status::source);
  io("time", format_rfc3339(from.unix_ns), &Status::time);
  io("monotonic_seconds", to_seconds(from.time_ns), &Status::monotonic_seconds);
  io("processes", from.processes, &Status::processes);
  io("ended_processes", ended);
  io("domains", from.domains, &Status::domains);
  io.object("health", [&](auto& health) {
    health("probes", from.health.probes, &Status::probes);
    health("lost_lifecycle_events", from.health.lost_lifecycle_events);
    health("lost_kill_events", from.health.lost_kill_events);
    health("map_failures", from.health.map_failures);
    health("processes_over_cap", from.health.processes_over_cap, &Status::processes_over_cap);
  });
}

void fields(auto& io, const Moment& from) {
  io("seconds_before_kill", from.seconds_before, &Moment::seconds_before, kRequired);
  io("used_bytes", whole(from.used), &Moment::used, kRequired);
  io("peak_bytes", whole(from.peak), &Moment::peak, kRequired);
  io("capacity_bytes", whole(from.capacity), &Moment::capacity, kRequired);
  io("parts_bytes", from.parts, &Moment::parts);
  fields(io, from.forecast);
}

void fields(auto& io, const KillReport& from) {
  io("schema", kJsonSchema);
  io("id", from.id, &Kill::id);
  io("time", format_rfc3339(from.unix_ns), &Kill::time);
  io("kind", from.kind, &Kill::kind);
  io("cgroup", from.cgroup, &Kill::cgroup);
  io("limit_bytes", from.limit, &Kill::limit);
  io("group_kill", from.group, &Kill::group);
  io("trigger_pid", only_if(from.trigger_pid != 0, from.trigger_pid), &Kill::trigger_pid);
  io("killer", from.killer, &Kill::killer);
  io("sender", unless_empty(from.sender), &Kill::sender);
  io("signal", only_if(from.signal != 0, from.signal));
  io("witness", from.witness, &Kill::witness);
  io("victim", from.victims.empty() ? ProcessState() : from.victims.front(), &Kill::victim);
  io("victims", from.victims, &Kill::victims);
  io("culprit", from.domain ? from.domain->diagnosis.culprit : std::nullopt);
  io("holders", holders_in(from.domain));
  io("warning_seconds", from.warning_seconds, &Kill::warning_seconds);
  io("domain", from.domain, &Kill::domain);
  io("history", from.history, &Kill::history);
  io("processes", from.processes, &Kill::processes);
  if (io.has(from.blame.has_value())) io.flat(from.blame.value_or(Blame()), &Kill::stacks);
}

void fields(auto& io, const JobRun& from) {
  io("name", from.name);
  io("pid", from.pid);
  io("seconds", from.seconds);
  io("peak_bytes", whole(from.peak));
  io("verdict", from.verdict);
  io("cause", from.cause);
  io("growth_bytes_per_second", whole(from.bytes_per_second));
  io("holders", from.holders);
}

void fields(auto& io, const Rescue& from) {
  io("kind", from.kind);
  io("seconds", from.seconds);
  io("done",
     only_if(from.kind != Rescue::Kind::save || from.state != Rescue::State::told, from.is_done()));
  io("cost_seconds", from.cost);
  io("path", unless_empty(from.path));
  io("step", from.step);
  io("state", from.state);
  io("detail", unless_empty(from.detail));
}

void fields(auto& io, const Rescues::Total& from) {
  io("count", from.count);
  io("cost_seconds", from.cost);
}

void fields(auto& io, const JobSummary& from) {
  std::vector<KillReport> kills;
  std::ranges::merge(from.kills, from.other_kills, std::back_inserter(kills), {},
                     &KillReport::unix_ns, &KillReport::unix_ns);
  std::vector<ProcessRef> survivors(from.survivors.size());
  std::ranges::transform(from.survivors, survivors.begin(), ref_of);
  fields(io, from.state);
  io("kills", kills);
  io("holders", holders_in(from.main));
  io.object("run", [&](auto& run) {
    run("exit_status", part(from.ending, &Ending::status));
    run("seconds", from.seconds);
    run("seconds_before_watch", part(from.attachment, &Attachment::seconds_before));
    run("still_running", part(from.attachment, &Attachment::still_runs));
    run("peak_bytes", whole(from.peak));
    run("peak_estimated", !from.peak_from_cgroup);
    run("peak_summed_rss_bytes", whole(from.summed_rss));
    run("ask_for_bytes", whole(from.ask_for));
    run("sizing", from.sizing);
    run("verdict", from.is_undecided ? std::nullopt : std::optional(from.verdict));
    run("growth_bytes_per_second", whole(from.bytes_per_second));
    run("diagnosis", from.main ? from.main->diagnosis : Diagnosis());
    run("filled_by_others", from.crowded);
    run("left_running", survivors);
    run("runs", from.runs);
    run("rescues", from.rescues.latest);
    run.object("rescue_totals", [&](auto& totals) {
      totals("save", from.rescues.of(Rescue::Kind::save));
      totals("workers", from.rescues.of(Rescue::Kind::workers));
      totals("restart", from.rescues.of(Rescue::Kind::restart));
    });
  });
  if (from.blame) fields(io, *from.blame);
}

void fields(auto& io, const JobStatus& from) {
  const auto& [sample, forecast] = std::tie(from.domain.sample, from.domain.forecast);
  io("schema", kJsonSchema);
  io("expires_monotonic_seconds", from.expires);
  io("save_requests", from.save_requests);
  io("outlook", forecast.outlook);
  io("alarm", forecast.alarm);
  fields(io, forecast.kill);
  io("limit_bytes", sample.limit);
  io("used_bytes", sample.used());
  io("headroom_bytes", sample.headroom());
  io("cause", from.domain.diagnosis.cause);
  io("room_bytes", from.room);
  io("is_last_save", from.is_last_save);
  io("replaces_workers", from.replaces_workers);
  io("workers_outdated_at", from.workers_outdated_at);
}

void fields(auto& io, const JobRecord& from) {
  io("schema", kJsonSchema);
  io.flat(from.workload, &Job::workload);
  io("uid", from.uid, &Job::uid);
  io("user", unless_empty(from.user), &Job::user);
  io("account", unless_empty(from.account), &Job::account);
  io("owner", unless_empty(from.owner), &Job::owner);
  io("began", format_rfc3339(from.began_unix_ns), &Job::began);
  io("ended", format_rfc3339(from.ended_unix_ns), &Job::ended);
  io("peak_bytes", whole(from.peak), &Job::peak);
  io("peak_estimated", !from.peak_from_cgroup, &Job::peak_estimated);
  io("peak_summed_rss_bytes", whole(from.summed_rss), &Job::summed_rss);
  io("limit_bytes", only_if(from.limit > 0, from.limit), &Job::limit);
  io("verdict", from.verdict, &Job::verdict_name);
  io("killer", from.killer, &Job::killer_name);
  io("cause", from.cause, &Job::cause_name);
  io("growth_bytes_per_second", whole(from.bytes_per_second), &Job::bytes_per_second);
  io("holder", unless_empty(from.holder), &Job::holder);
  io("ask_for_bytes", whole(from.ask_for), &Job::ask_for);
  io("sizing", from.sizing, &Job::sizing_name);
}

void fields(auto& io, const Finding& from) {
  io("name", from.name);
  io("grade", from.grade);
  io("detail", from.detail);
  io("fix", unless_empty(from.fix));
}

}  // namespace oomcast::json
