// When people are told of an alarm, and in what words, on simulated jobs.
#include "exporters/text/messages.h"
#include "support.h"

namespace oomcast::test {
namespace {

std::string log_of(const std::function<Snapshot(double)>& at, int seconds) {
  Analyzer analyzer;
  MessagePlanner planner(true);
  std::string log;
  for (int t = 0; t < seconds; ++t) {
    for (const Message& message : planner.plan(analyzer.add(at(t)))) log += message.text + "\n";
  }
  return log;
}

std::string log_of(const Job& job, int seconds) {
  return log_of([&](double t) { return job.at(t); }, seconds);
}

size_t count_in(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

}  // namespace

TEST_CASE("the all-clear comes once growth has stopped for long, and never for a job that ended") {
  const Job job{[](double t) { return Usage{.main = 7 * std::min(t, 100.0)}; }};
  CHECK_FALSE(mentions(log_of(job, 160), "no longer"));
  CHECK(count_in(log_of(job, 400), "no longer expected") == 1);
  const auto orphans = [&](double t) {
    Snapshot snapshot = job.at(t);
    if (t > 100) snapshot.processes.erase(snapshot.processes.begin());
    return snapshot;
  };
  const std::string log = log_of(orphans, 400);
  CHECK(mentions(log, "runs out in"));
  CHECK_FALSE((mentions(log, "no longer") || mentions(log, "None needed")));
}

TEST_CASE("a deadline that has moved much is corrected once") {
  Job job{[](double t) { return Usage{.main = 2 * t}; }};
  const auto raised = [&](double t) {
    job.limit = t < 280 ? 1000 : 1500;
    return job.at(t);
  };
  CHECK(count_in(log_of(raised, 640), "has moved") == 1);
  job.limit = 1000;
  CHECK(count_in(log_of(job, 399), "has moved") == 0);
}

TEST_CASE("a peak between samples counts unless it was a mapped file") {
  const auto peak_with = [](int64_t faults) {
    return peak_between_samples(
        mib(100), 0, {.memory = {.anon = mib(100), .max_rss = mib(500)}, .minor_faults = faults});
  };
  CHECK(peak_with(mib(400) / 4096) == mib(400));
  CHECK(peak_with(mib(400) / 65536) == 0);
}

}  // namespace oomcast::test
