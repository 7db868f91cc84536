// Peaks that come and go between two samples, and what the agent's record of a job makes of them.
#include <random>

#include "agent/analysis/track/measure.h"
#include "support.h"

namespace oomcast::test {
namespace {

constexpr int64_t kPagesInMiB = 256;

// One process on a host, in a limited cgroup of its own if `limited`.
class OneProcessJob {
 public:
  explicit OneProcessJob(bool limited = false) {
    snapshot_.processes = {{.key = {7, 1}, .facts = {.comm = "job"}, .cgroup = "/job"}};
    snapshot_.domains = {{.kind = DomainKind::host, .limit = mib(64000)}};
    if (limited) snapshot_.domains.push_back({.cgroup = "/job", .id = 1, .limit = mib(9000)});
  }

  // `page` is the MiB that each fault brings in; `cache` is left in the page cache.
  JobRecord sample(int highest, int now, double page = 1.0 / kPagesInMiB, int cache = 0) {
    ProcessSample& process = snapshot_.processes[0];
    const double risen = std::max(highest - now_, 0);
    process.minor_faults += static_cast<int64_t>(risen / page);
    snapshot_.domains[0].huge_page_faults += page == 2 ? static_cast<int64_t>(risen / page) : 0;
    process.memory.anon = mib(now_ = now);
    process.memory.max_rss = std::max(process.memory.max_rss, mib(highest));
    for (DomainSample& domain : snapshot_.domains) {
      domain.anon = mib(now);
      domain.page_cache = mib(cache);
      if (domain.id != 0) domain.highest_charge = process.memory.max_rss;
    }
    return add();
  }

  // The process is read at `now`, in a munmap that has left `later` when its cgroup is read.
  JobRecord sample_in_munmap(int highest, int now, int later, int unmapped) {
    ProcessSample& process = snapshot_.processes[0];
    process.minor_faults += (highest - now_) * kPagesInMiB;
    process.memory = {.anon = mib(now_ = now), .max_rss = mib(highest)};
    DomainSample& cgroup = snapshot_.domains.at(1);
    cgroup.anon = mib(later);
    cgroup.highest_charge = mib(highest) + cgroup.page_cache;
    cgroup.page_cache += cgroup.unmapped = mib(unmapped);
    return add();
  }

 private:
  JobRecord add() {
    snapshot_.time_ns += ns(1);
    analyzer_.add(snapshot_);
    return ledger_.running().at(0);
  }

  Analyzer analyzer_;
  const JobLedger& ledger_ = analyzer_.follow_jobs({}, 10);
  Snapshot snapshot_;
  int now_ = 0;
};

TEST_CASE("a peak just before a job shuts down counts in what to ask for") {
  OneProcessJob job;
  job.sample(1000, 1000);
  const JobRecord record = job.sample(2000, 100);
  CHECK(record.peak == 2000 * kMiB);
  CHECK(record.ask_for.value_or(0) >= 2300 * kMiB);
  CHECK(record.ask_for.value_or(0) < 2500 * kMiB);
}

TEST_CASE("a process that was sampled once, at a size of 0, has the peak with which it ends") {
  Analyzer analyzer;
  const CommandJob& job = analyzer.follow_command();
  Snapshot snapshot{.time_ns = ns(1),
                    .processes = {{.key = {7, 1}, .facts = {.comm = "job"}}},
                    .domains = {{.kind = DomainKind::host, .limit = mib(64000)}}};
  analyzer.add(snapshot);
  ProcessSample& process = snapshot.processes[0];
  process.end_ns = snapshot.time_ns = ns(2);
  process.memory.max_rss = mib(80);
  process.minor_faults = 80 * kPagesInMiB;
  analyzer.add(snapshot);
  CHECK(job.summary(std::nullopt).peak == 80 * kMiB);
}

TEST_CASE("a peak counts whatever its pages, and wherever a sample met it, unless it was a file") {
  for (const bool limited : {false, true}) {
    CAPTURE(limited);
    OneProcessJob huge(limited), ramp(limited), file(limited);
    for (OneProcessJob* job : {&huge, &ramp, &file}) job->sample(20, 20);
    CHECK(huge.sample(170, 20, 2).peak == 170 * kMiB);
    ramp.sample(370, 370);
    CHECK(ramp.sample(405, 5).peak == 405 * kMiB);
    CHECK(file.sample(420, 20, 1.0 / 16, 400).peak == 20 * kMiB);
  }
}

TEST_CASE("a peak counts in full when a sample meets the munmap that ends it") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto any = [&](int least, int most) {
      return std::uniform_int_distribution(least, most)(random);
    };
    const int peak = any(150, 900), now = any(100, peak), later = any(100, now);
    OneProcessJob job(true);
    job.sample(100, 100, 1.0 / kPagesInMiB, any(0, 1) * any(1, 500));
    CHECK(job.sample_in_munmap(peak, now, later, any(0, peak - later)).peak == peak * kMiB);
  }
}

TEST_CASE("huge pages that were unmapped before other memory came are no peak") {
  const DomainSample before{.anon = mib(100), .highest_charge = mib(100)};
  DomainSample now = before;
  now.page_cache = now.unmapped = mib(64);
  now.highest_charge = mib(164);
  CHECK(highest_use(before, now, {}) == 100 * kMiB);
}

TEST_CASE("a cgroup's mark shows a process that no sample saw, but not a checkpoint's rotation") {
  const auto high = [](double cache, double mark) {
    const DomainSample before{
        .anon = mib(100), .page_cache = mib(cache), .highest_charge = mib(100 + cache)};
    DomainSample now = before;
    now.highest_charge = mib(mark);
    return highest_use(before, now, {}) / kMiB;
  };
  CHECK(high(0, 600) == 600);
  CHECK(high(500, 1100) == 100);
}

TEST_CASE("wherever a job that was not killed ends, it is told to ask for its peak and 15%") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    std::uniform_int_distribution<int> any_size(1, 4000);
    OneProcessJob job;
    for (int i = 0; i < 20; ++i) {
      const int now = any_size(random);
      const JobRecord record = job.sample(now + any_size(random), now);
      REQUIRE(record.ask_for.value_or(0) >= 1.15 * record.peak);
    }
  }
}

}  // namespace
}  // namespace oomcast::test
