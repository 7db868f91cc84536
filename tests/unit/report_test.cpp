#include <algorithm>

#include "agent/analysis/timeline/recording_summarizer.h"
#include "exporters/html/page.h"
#include "exporters/html/verdict.h"
#include "exporters/json/json.h"
#include "exporters/json/read.h"
#include "support.h"

namespace oomcast::test {
namespace {

using namespace report;

// States are summary directly, so that many samples cost little.
NodeState state_at(double t, double used, DomainKind kind = DomainKind::cgroup) {
  NodeState state{.time_ns = ns(1000 + t), .unix_ns = ns(1.7e9 + t)};
  state.domains.push_back(
      {.sample = {.kind = kind, .cgroup = "/job", .id = 1, .limit = mib(1000), .anon = mib(used)},
       .workloads = {{"train.py"}}});
  return state;
}

ProcessState slot_process(int32_t pid, Role role, int32_t slot, double max_rss) {
  return {.sample = {.key = {pid, pid}, .cgroup = "/job", .memory = {.max_rss = mib(max_rss)}},
          .identity = {{"train.py"}, role, 0, slot}};
}

Contents summary_of(int samples, const std::function<NodeState(int)>& at) {
  RecordingSummarizer summarizer;
  for (int i = 0; i < samples; ++i) summarizer.add(at(i));
  return Contents(std::move(summarizer).finish());
}

KillReport kill_at(const NodeState& state, int32_t pid) {
  return {.id = std::to_string(pid),
          .unix_ns = state.unix_ns,
          .kind = DomainKind::cgroup,
          .cgroup = "/job",
          .victims = {slot_process(pid, Role::trainer, 0, 10)},
          .domain = state.domains.at(0)};
}

}  // namespace

TEST_CASE("a long recording is reduced, and keeps a peak and a dip of one sample") {
  const Contents contents = summary_of(9001, [](int i) {
    NodeState state = state_at(i, i == 4321 ? 990 : i == 777 ? 5 : 500);
    state.processes = {slot_process(1 + i / 100, Role::worker, 0, i / 100 == 12 ? 77 : 50)};
    return state;
  });
  const DomainSummary& summary = contents.domains.at(0);
  CHECK(summary.rows.size() <= kMostRows + 1);
  CHECK(summary.rows.size() > kMostRows / 2);
  const UsageRow peak = std::ranges::max(summary.rows, {}, &UsageRow::used);
  CHECK(peak.used == 990 * kMiB);
  CHECK(peak.t == doctest::Approx(4321));
  CHECK(std::ranges::min(summary.rows, {}, &UsageRow::low).low == 5 * kMiB);
  CHECK(summary.rows.back().t == doctest::Approx(9000));

  REQUIRE(summary.slots.size() == 1);
  const SlotSummary& slot = summary.slots[0];
  CHECK(slot.processes == 91);
  CHECK(!slot.cow);
  CHECK(slot.cells.size() == summary.columns.size());
  CHECK(slot.cells.size() <= kMostColumns);
  const auto top = std::ranges::max_element(slot.cells, {}, &SlotCell::max_rss);
  CHECK(top->max_rss == 77 * kMiB);
  const double when = summary.columns.at(static_cast<size_t>(top - slot.cells.begin()));
  CHECK(std::abs(when - 1250) < 100);
}

TEST_CASE("a process counts once, under its last role, with the figures it ended on") {
  const Contents contents = summary_of(10, [](int i) {
    NodeState state = state_at(i, 500);
    if (i < 5) state.processes = {slot_process(7, i == 0 ? Role::other : Role::worker, 0, 50)};
    if (i >= 5) state.ended = {slot_process(7, Role::worker, 0, 60)};
    return state;
  });
  const std::vector<SlotSummary>& slots = contents.domains.at(0).slots;
  REQUIRE(slots.size() == 1);
  CHECK(slots[0].latest.identity.role == Role::worker);
  CHECK(slots[0].processes == 1);
  CHECK(slots[0].max_rss == mib(60));
}

TEST_CASE("of endless processes, limits and kills, the ones that matter stay") {
  const Contents contents = summary_of(2000, [](int i) {
    NodeState state = state_at(i, 100);
    state.processes = {slot_process(i + 1, Role::other, i, i == 3 ? 900 : 20)};
    if (i % 100 == 50) state.new_reports = {kill_at(state, i), kill_at(state, i)};
    state.domains.push_back(state_at(i, i == 9 ? 900 : 200).domains[0]);
    state.domains[1].sample.cgroup = "/brief-" + std::to_string(i);
    return state;
  });
  REQUIRE(contents.domains.size() == kMostDomains);
  CHECK(mentions(contents.notes.at(0), "of 2001 limits"));
  CHECK(contents.domains[1].peak == 900 * kMiB);
  const DomainSummary& summary = contents.domains[0];
  CHECK(summary.kill_count == 20);
  REQUIRE(summary.kills.size() == kMostFullKills);
  CHECK(summary.kills.front().t == doctest::Approx(50));
  CHECK(summary.kills.back().t == doctest::Approx(1950));
  CHECK(summary.slots.size() == kMostSlots);
  CHECK(summary.slots_left_out);
  CHECK(std::ranges::max(summary.slots, {}, &SlotSummary::max_rss).max_rss == mib(900));
  CHECK(std::ranges::any_of(summary.slots, &SlotSummary::killed));
}

TEST_CASE("the newest kill comes first, and a limit that had room does not clear its job") {
  const Contents contents = summary_of(10, [](int i) {
    NodeState state = state_at(i, i < 5 ? 999 : 900);
    state.domains[0].sample.id = i < 5 ? 1 : 2;
    if (i % 5 == 4) state.new_reports = {kill_at(state, i)};
    if (i == 9) {
      state.new_reports.push_back({.id = "unwatched",
                                   .unix_ns = state.unix_ns + 1000000,
                                   .kind = DomainKind::cgroup,
                                   .cgroup = "/other",
                                   .victims = {{}}});
    }
    state.domains.push_back(state_at(i, 10, DomainKind::host).domains[0]);
    return state;
  });
  REQUIRE(contents.domains.size() == 4);
  CHECK(contents.domains[0].kills.at(0).report.id == "9");
  CHECK(contents.domains[2].kills.at(0).report.id == "unwatched");
  CHECK(verdict_on(contents.domains[3]).headline == "The host had room for train.py");
}

TEST_CASE("time goes forward across a reboot, and the line breaks there") {
  const Contents contents = summary_of(20, [](int i) {
    NodeState state = state_at(i, 500);
    if (i < 10) return state;
    state.time_ns -= ns(900);
    state.unix_ns += ns(600);
    return state;
  });
  const std::vector<UsageRow>& rows = contents.domains.at(0).rows;
  CHECK(rows.at(10).t == doctest::Approx(610));
  CHECK(rows.at(10).after_gap);
  CHECK(std::ranges::count_if(rows, &UsageRow::after_gap) == 1);
}

TEST_CASE("a /dev/shm that was due to fill counts as full only if a job then went") {
  const auto outcome = [](int samples, bool job_goes) {
    const auto at = [&](int i) {
      NodeState state = state_at(i, 900, DomainKind::shm);
      if (i == 9) state.domains[0].forecast = {.kill = Countdown{0.5, 0.4, 0.6}, .alarm = true};
      if (i > 9 && job_goes) state.domains[0].workloads.clear();
      return state;
    };
    return summary_of(samples, at).domains.at(0).outcome;
  };
  CHECK(outcome(10, false) == Outcome::full);
  CHECK(outcome(30, true) == Outcome::full);
  CHECK(outcome(30, false) == Outcome::withdrawn);
}

TEST_CASE("a kill with no growth before it gets a remedy") {
  const Job job{[](double) { return Usage{}; }};
  Analyzer analyzer;
  for (int t = 0; t < 60; ++t) analyzer.add(job.at(t));
  Snapshot last = job.at(60);
  last.kills = {{.time_ns = last.time_ns,
                 .victim = last.processes[0],
                 .domain = DomainKind::cgroup,
                 .cgroup = "/job"}};
  KillReport kill = analyzer.add(last).new_reports.at(0);
  CHECK(must(kill.domain).forecast.outlook == Outlook::unknown);
  CHECK(mentions(verdict_on(summarize_kills({kill})).remedy, "one large allocation"));
  kill.domain.reset();
  CHECK(mentions(verdict_on(summarize_kills({kill})).evidence, "the cause is unknown"));
}

TEST_CASE("a kill report's Python lines read back to the same page") {
  KillReport kill = kill_at(state_at(0, 100), 5);
  const StackFrame frame{"data.py", 42, "get"};
  kill.blame = {.sample_bytes = 4096,
                .all = {mib(70), mib(20), mib(10)},
                .lines = {{.origin = Origin::own, .at = frame, .held = {mib(50)}, .stack = {frame}},
                          {.origin = Origin::native, .held = {mib(10), mib(20)}},
                          {.origin = Origin::library, .held = {mib(10)}, .startup = true}},
                .collectors = {{5, false}},
                .notes = {"a note"}};
  const auto read = must(json::read_kill_reports(kill_report_json(kill)));
  const std::string page = page_data(Contents(summarize_kills(read)));
  CHECK(mentions(page, "data.py:42 in get"));
  CHECK(page == page_data(Contents(summarize_kills({kill}))));
}

TEST_CASE("a kill report reads back to the same page") {
  const Job job{[](double t) { return Usage{.main = 5 * t, .cow = 5 * t}; }};
  Analyzer analyzer;
  for (int t = 0; t < 79; ++t) analyzer.add(job.at(t));
  Snapshot last = job.at(79);
  last.kills = {{.time_ns = last.time_ns,
                 .victim = last.processes[0],
                 .domain = DomainKind::cgroup,
                 .cgroup = "/job",
                 .victim_inferred = true}};
  const std::vector<KillReport> live = analyzer.add(last).new_reports;
  const auto read = must(json::read_kill_reports(kill_report_json(live.at(0))));
  CHECK(page_data(Contents(summarize_kills(read))) == page_data(Contents(summarize_kills(live))));
}

}  // namespace oomcast::test
