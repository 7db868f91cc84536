#include "agent/sources/python/ranking.h"
#include "agent/storage/layout.h"
#include "exporters/text/advice.h"
#include "support.h"

namespace oomcast::test {
namespace {

std::shared_ptr<const Stack> stack_of(
    std::initializer_list<std::pair<const char*, const char*>> calls) {
  std::vector<Stack::Call> all;
  for (const auto& [file, name] : calls)
    all.push_back({std::make_shared<Code>(Code{file, name}), 7});
  return std::make_shared<Stack>(std::move(all));
}

BlamedLine own_line(const char* function, StackBytes held, double newest) {
  return {Origin::own, {"/app/data.py", 42, function}, held, {}, {101}, ns(1000 + newest)};
}

// The job's domain after 30 s in which its workers leak, with a capture at 20 s.
Diagnosis diagnosis_with_blame(const Blame& blame) {
  const Job job{[](double t) { return Usage{.workers = 10 * t}; }};
  Analyzer analyzer;
  for (int t = 0; t < 30; ++t) {
    Snapshot snapshot = job.at(t);
    if (t == 20) snapshot.blame = blame;
    analyzer.add(must(decode<Snapshot>(encode(snapshot))));
  }
  return after_restart(analyzer).add(job.at(30)).domains.front().diagnosis;
}

}  // namespace

TEST_CASE("the site of a stack is the innermost frame of the user's own code") {
  const char* library = "/venv/lib/python3.12/site-packages/torch/a.py";
  const auto deep = stack_of({{"train.py", "main"},
                              {library, "fetch"},
                              {"data.py", "get"},
                              {library, "stack"},
                              {"<string>", "__init__"}});
  CHECK(deep->site()->code->name == "get");
  CHECK_FALSE(deep->is_import());
  CHECK(stack_of({{"<string>", "<module>"}, {library, "ones"}})->origin() == Origin::own);
  CHECK(stack_of({{"<string>", "<module>"},
                  {"/usr/lib/python3.11/multiprocessing/spawn.py", "spawn_main"}})
            ->origin() == Origin::library);
  const char* importer = "<frozen importlib._bootstrap>";
  CHECK(stack_of({{"train.py", "<module>"}, {importer, "_load"}, {library, "<module>"}})
            ->is_import());
  CHECK_FALSE(stack_of({{"train.py", "<module>"}, {importer, "_load"}, {"data.py", "<module>"}})
                  ->is_import());
}

TEST_CASE("a line table that is cut short gives no line") {
  const std::string two_lines("\xd8\x00\x00\xe9\x06", 5);  // one unit a line on, then two 3 more
  const Code code{.minor = 12, .first_line = 10, .line_table = two_lines};
  CHECK(code.line_at(0) == 11);
  CHECK(code.line_at(2) == 14);
  CHECK(code.line_at(3) == 0);
}

TEST_CASE("a buffer that is about to be freed does not outrank a smaller leak") {
  std::vector<SampledPage> pages(100, {.stack = stack_of({{"a.py", "churn"}}),
                                       .time_ns = ns(9.9),
                                       .maker = 1,
                                       .ever_made = mib(5000)});
  pages.resize(110, {.stack = stack_of({{"a.py", "leak"}}),
                     .time_ns = ns(9.9),
                     .maker = 2,
                     .ever_made = mib(10)});
  const Blame blame = rank(pages, mib(1), ns(10)).blame;
  CHECK(blame.lines.at(0).at.function == "leak");
  CHECK(blame.lines.at(0).held.fresh == mib(10));
  CHECK(rank(pages, mib(1), ns(20)).blame.lines.at(0).at.function == "churn");  // it stayed
}

TEST_CASE("a diagnosis gains the line, and a fact in place of its guess at the collector") {
  Blame blame{.all = {mib(500)},
              .lines = {own_line("load", {mib(400)}, -5), own_line("get", {mib(100)}, 19)},
              .pids = {100, 101, 102, 103, 104}};
  CHECK(mentions(evidence_text(diagnosis_with_blame(blame)),
                 "data.py:42 in get: 100 MiB new, 100% of growth"));
  CHECK(mentions(remedy_text(diagnosis_with_blame(blame)), "if the trainer calls gc.disable()"));
  blame.collectors = {{101, true}};
  CHECK_FALSE(mentions(remedy_text(diagnosis_with_blame(blame)), "gc."));
  blame.collectors = {{101, false}};
  CHECK(mentions(evidence_text(diagnosis_with_blame(blame)), "disabled in 1 worker (pid 101)"));
  CHECK(remedy_text(diagnosis_with_blame(blame)).starts_with("Call gc.enable() in worker_init_fn"));
  blame.pids = {900};
  CHECK_FALSE(diagnosis_with_blame(blame).blame);
}

}  // namespace oomcast::test
