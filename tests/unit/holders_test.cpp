#include "agent/analysis/findings/holders.h"

#include <random>

#include "agent/storage/layout.h"
#include "exporters/text/advice.h"
#include "exporters/text/blame.h"
#include "exporters/text/holders.h"
#include "support.h"

namespace oomcast::test {
namespace {

// Ten counts a second apart, in a process that grows by 10 MiB a second. Sizes are MiB.
HeapSeries counted(const char* name, const std::function<double(double t)>& items, double each) {
  HeapSeries series{{.name = name, .type = "list", .own = true, .used_in = {"step"}}};
  for (int t = 10; t < 20; ++t) {
    const auto count = static_cast<int64_t>(items(t));
    series.counts.push_back(
        {ns(1000 + t), count, mib(items(t) * each), each == 0 ? count : 0, mib(200 + 10 * t)});
  }
  return series;
}

std::vector<std::string> names_in(std::vector<HeapSeries> growing) {
  std::vector<std::string> names;
  for (const RankedHolder& ranked : rank_holders({.growing = std::move(growing)}, {}, 0, 0))
    names.push_back(ranked.holder.objects.name);
  return names;
}

// The job's domain after 30 s in which its trainer leaks, with a census and a capture at 20 s.
Diagnosis diagnosis_with(Census census, const std::optional<Blame>& blame = std::nullopt) {
  const Job job{[](double t) { return Usage{.main = 10 * t}; }};
  census.pid = 100;
  census.time_ns = ns(1020);
  Analyzer analyzer;
  for (int t = 0; t < 30; ++t) {
    Snapshot snapshot = job.at(t);
    if (t == 20)
      std::tie(snapshot.censuses, snapshot.blame) = std::pair(std::vector{census}, blame);
    analyzer.add(must(decode<Snapshot>(encode(snapshot))));
  }
  return after_restart(analyzer).add(job.at(30)).domains.front().diagnosis;
}

const auto kSteady = [](double t) { return 10 * t; };
using Names = std::vector<std::string>;

}  // namespace

TEST_CASE("holders rank by bytes, and by their count only where bytes explain little") {
  const HeapSeries losses = counted(
      "losses", [](double t) { return 5000 * t; }, 0.00003);
  CHECK(names_in({losses, counted("small", kSteady, 0.3), counted("large", kSteady, 0.7)}) ==
        Names{"large", "small"});
  CHECK(names_in({counted("files", kSteady, 0), counted("large", kSteady, 1)}) == Names{"large"});
  CHECK(names_in({counted("files", kSteady, 0), losses}) == Names{"files"});
  CHECK(names_in({losses}).empty());
}

TEST_CASE("holders gain no more than their process, unless they keep shared memory") {
  const auto sum_of = [](std::vector<HeapSeries> growing, double rate = 0) {
    double sum = 0;
    for (const RankedHolder& ranked : rank_holders({.growing = std::move(growing)}, {}, 0, rate))
      sum += must(ranked.holder.bytes_per_second);
    return sum / kMiB;
  };
  HeapSeries large = counted("large", kSteady, 5);
  CHECK(sum_of({large}) == doctest::Approx(10));
  CHECK(sum_of({large, counted("other", kSteady, 0.8)}) == doctest::Approx(10));
  CHECK(sum_of({large}, 7 * kMiB) == doctest::Approx(7));
  large.objects.shared = true;
  CHECK(sum_of({large}) == doctest::Approx(50));
}

TEST_CASE("processes that leak alike are one sentence, with their share of the growth") {
  Holder holder{.process = {7, "python", {{"train.py"}, Role::trainer, 1}},
                .objects = {.name = "Model.kept", .type = "list"},
                .items = 20,
                .items_per_second = 2,
                .bytes = 20 * kMiB,
                .bytes_per_second = 2 * kMiB};
  const std::string figures = " has 20 items and gains 2 a second, about 2.0 MiB/s";
  CHECK(holder_sentence(holder) == "rank 1 trainer: Model.kept (list)" + figures);
  holder.share = 0.95;
  CHECK(holder_phrase(holder) == "Model.kept (list)" + figures + ", 95% of the growth");
  holder.processes = 2;
  CHECK(holder_sentence(holder) ==
        "Model.kept (list) in 2 ranks" + figures + " in each, together 95% of the growth");
  holder.process.identity.role = Role::worker;
  CHECK(holder_sentence(holder).starts_with("Model.kept (list) in 2 workers has"));
}

TEST_CASE("a known library's holder gets its remedy, also as one of several siblings") {
  const std::vector<std::pair<HeldObjects, std::string>> cases{
      {{.name = "Gcf.figs"}, "pyplot keeps"},
      {{.name = "copy", .type = "_tee"}, "every item that copy has"},
      {{.name = "net._forward_hooks", .graphs = true}, "Register each hook"},
      {{.name = "Auc.ids + Auc.preds + 2 more", .scope = Scope::attribute}, "If Auc is a torch"},
      {{.name = "Auc.preds", .scope = Scope::attribute, .graphs = true}, "autograd graphs"},
      {{.name = "main.preds", .scope = Scope::local, .own = true}, "Bound main.preds"},
      {{.name = "pool._work_queue", .keeping = Keeping::queue}, "emptied: wait for earlier"},
      {{.name = "rows", .type = "IMapIterator", .keeping = Keeping::queue}, "emptied: Pool.imap"},
      {{.name = "load", .keeping = Keeping::lru_cache, .capacity = 9000}, "a small maxsize"},
      {{.name = "EvalLoopContainer.tensors", .keeping = Keeping::array}, "The Trainer keeps"}};
  for (const auto& one : cases) {
    CAPTURE(one.first.name);
    CHECK(mentions(holder_remedy({.objects = one.first}, false, true), one.second));
  }
}

TEST_CASE("one count that met the object as it was replaced does not hide it") {
  CHECK(names_in({counted(
            "logits", [](double t) { return t == 17 ? 0 : 10 * t; }, 1)}) == Names{"logits"});
}

TEST_CASE("a container that fills and empties is no holder") {
  std::mt19937 random(12);
  for (int round = 0; round < 100; ++round) {
    const double period = std::uniform_real_distribution(2.5, 6.0)(random);
    const double phase = std::uniform_real_distribution(0.0, period)(random);
    const auto teeth = [&](double t) { return 100 * std::fmod(t + phase, period); };
    CHECK(names_in({counted("batch", teeth, 0.1)}).empty());
  }
}

TEST_CASE("a census replaces the guess, and only a complete one says that the memory is native") {
  const Diagnosis held = diagnosis_with({.growing = {counted("kept", kSteady, 1)}});
  CHECK(mentions(evidence_text(held), "kept (list) has 190 items and gains 10 a second"));
  CHECK(remedy_text(held).starts_with("Bound kept"));
  CHECK(remedy_text(diagnosis_with({})).starts_with("No remedy is known"));
  CHECK(mentions(evidence_text(diagnosis_with({.complete_since_ns = 1})), "native memory"));
  CHECK(mentions(evidence_text(diagnosis_with({.problem = "it is 3.9"})), "be read: it is 3.9"));
}

TEST_CASE("two censuses that lack a holder end it, unless it is garbage that nothing collects") {
  const auto holders_left = [](Keeping keeping, bool gc_enabled, int lacking = 2) {
    const Job job{[](double t) { return Usage{.main = 10 * t}; }};
    HeapSeries series = counted("Episode", kSteady, 1);
    series.objects.keeping = keeping;
    Analyzer analyzer;
    std::vector<size_t> counts;
    for (int t = 0; t < 25; ++t) {
      Snapshot snapshot = job.at(t);
      const Census empty{.pid = 100, .time_ns = snapshot.time_ns - 1, .gc_enabled = gc_enabled};
      if (t == 20 || (t >= 22 && t < 22 + lacking)) snapshot.censuses = {empty};
      if (t == 20) snapshot.censuses[0].growing = {series};
      counts.push_back(analyzer.add(snapshot).domains.front().diagnosis.holders.size());
    }
    REQUIRE(counts[21] == 1);
    return counts.back();
  };
  CHECK(holders_left(Keeping::garbage, false) == 1);
  CHECK(holders_left(Keeping::garbage, true) == 0);
  CHECK(holders_left(Keeping::container, false) == 0);
  CHECK(holders_left(Keeping::container, true, 1) == 1);
}

TEST_CASE("what grew during start-up is no holder of the growth that follows") {
  const Job job{[](double t) { return Usage{.main = 10 * t}; }};
  for (const double each : {0.0, 1.0}) {  // of unknown size, and of known size
    HeapSeries series = counted("registry", kSteady, each);
    Analyzer analyzer;
    std::map<int, size_t> holders;
    for (int t = 0; t < 45; ++t) {
      Snapshot snapshot = job.at(t);
      if (t == 40) {
        HeapCount& level = series.counts.emplace_back(HeapCount(series.counts.back()));
        std::tie(level.time_ns, level.process_bytes) = std::pair(ns(1039), mib(590));
      }
      if (t == 20 || t == 40)
        snapshot.censuses = {{.pid = 100, .time_ns = snapshot.time_ns - 1, .growing = {series}}};
      holders[t] = analyzer.add(snapshot).domains.front().diagnosis.holders.size();
    }
    CHECK(holders[39] == 1);
    CHECK(holders[44] == 0);
  }
}

TEST_CASE("one census that misses a variable does not put its items in its place") {
  const Job job{[](double t) { return Usage{.main = 10 * t}; }};
  HeapSeries items = counted("Tensor", kSteady, 1);
  items.objects = {.name = "Tensor", .keeping = Keeping::native, .scope = Scope::none};
  Analyzer analyzer;
  Names first;
  for (int t = 0; t < 23; ++t) {
    Snapshot snapshot = job.at(t);
    const HeapSeries found = t == 20 ? counted("kept", kSteady, 1) : items;
    if (t >= 20)
      snapshot.censuses = {{.pid = 100, .time_ns = snapshot.time_ns - 1, .growing = {found}}};
    const auto holders = analyzer.add(snapshot).domains.front().diagnosis.holders;
    if (!holders.empty()) first.push_back(holders.front().objects.name);
  }
  CHECK(first == Names{"kept", "kept", "Tensor"});
}

TEST_CASE("memory that is freed under a standing alarm does not change its cause") {
  const Job job{[](double t) { return Usage{.main = t < 70 ? 10 * t : 0, .neighbour = t / 100}; }};
  for (const auto& [t, domain] : job.run(74)) {
    if (domain.forecast.alarm) CHECK(domain.diagnosis.cause == Cause::main_growth);
    if (t == 69) CHECK(domain.forecast.alarm);
  }
}

TEST_CASE("the holder corrects or flags the lines, which say how much they cover") {
  const auto line = [](const char* function, double size) {
    return BlamedLine{Origin::own, {"/a/b.py", 7, function}, {mib(size)}, {}, {100}, ns(1019)};
  };
  Blame blame{.began_ns = ns(1000),
              .time_ns = ns(1020),
              .sample_bytes = mib(0.25),
              .all = {mib(100)},
              .lines = {line("collate", 95), line("step", 5)},
              .pids = {100}};
  const Census census{.growing = {counted("kept", kSteady, 1)}};
  std::vector<std::string> rows = blame_summary(must(diagnosis_with(census, blame).blame));
  CHECK(rows.at(0).starts_with("b.py:7 in step"));
  CHECK(rows.at(1).starts_with("b.py:7 in collate"));
  CHECK(rows.at(2).starts_with("The first line is not the largest, but its code uses kept"));
  CHECK(mentions(rows.at(3), "cover about 50%"));

  blame.lines.pop_back();
  rows = blame_summary(must(diagnosis_with(census, blame).blame));
  CHECK(mentions(rows.at(1), "None of these lines is known to add to kept, which is used in step"));
  CHECK(mentions(evidence_text(diagnosis_with({}, blame)), "another may keep them"));
}

}  // namespace oomcast::test
