// Where holders are shown: the JSON, the summary, warnings, `top` and the HTML page.
#include "agent/analysis/timeline/recording_summarizer.h"
#include "agent/model/advice_kinds.h"
#include "exporters/html/page.h"
#include "exporters/json/json.h"
#include "exporters/json/read.h"
#include "exporters/terminal/page.h"
#include "exporters/text/holders.h"
#include "exporters/text/job_summary.h"
#include "exporters/text/messages.h"
#include "support.h"

namespace oomcast::test {
namespace {

Holder holder_named(const std::string& name) {
  return {.process = {4312, "python", {{"train.py"}, Role::trainer, 1}},
          .objects = {.name = name,
                      .type = "list",
                      .item_type = "Tensor",
                      .scope = Scope::attribute,
                      .own = true},
          .items = 1240,
          .items_per_second = 11,
          .bytes = 1240 * kMiB,
          .bytes_per_second = 11 * kMiB};
}

DomainState alarmed(Remedy::Kind remedy, const std::vector<Holder>& holders = {}) {
  DomainState domain{.sample = {.cgroup = "/job", .limit = mib(2000), .anon = mib(1500)},
                     .workloads = {{"train.py"}},
                     .forecast = {.kill = Countdown{5000, 4000, 6000}, .alarm = true},
                     .diagnosis = {.cause = Cause::main_growth, .remedies = {{remedy}}}};
  domain.diagnosis.holders = holders;
  domain.diagnosis.guessed = remedy == Remedy::Kind::find_holder;
  domain.news = News::alarm;
  if (!holders.empty()) domain.diagnosis.evidence = {{Evidence::Kind::holder}};
  return domain;
}

DomainState with_two_holders(const std::string& first = "Model.kept") {
  Holder second = holder_named("history");
  second.bytes = second.bytes_per_second = std::nullopt;
  return alarmed(Remedy::Kind::release_holder, {holder_named(first), second});
}

KillReport kill_in(const DomainState& domain) {
  return {.unix_ns = ns(1.7e9), .victims = {{.sample = {.key = {4312}}}}, .domain = domain};
}

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

std::string top_text(const DomainState& domain) {
  const terminal::PageData data{.status =
                                    must(json::parse_status(status_json({.domains = {domain}})))};
  std::string text;
  for (const auto& line : terminal::lay_out(data, {}, 300).body) text += line.text(false) + "\n";
  return text;
}

// The number of messages that each sample causes.
std::vector<size_t> messages_for(const std::vector<DomainState>& samples) {
  NewsJudge judge;
  std::vector<size_t> counts(samples.size());
  std::ranges::transform(samples, counts.begin(), [&](const DomainState& domain) {
    return judge.judge(domain, 0).news == News::none ? 0 : 1;
  });
  return counts;
}

}  // namespace

TEST_CASE("holders are in each diagnosis, and at the top of a summary and of a kill report") {
  const DomainState domain = with_two_holders();
  const std::string status = status_json({.domains = {domain}});
  CHECK(mentions(status, R"("holders":[{"pid":4312,"comm":"python","role":"trainer","rank":1,)"));
  CHECK(mentions(status, R"("name":"Model.kept","type":"list","item_type":"Tensor",)"
                         R"("kind":"container","library":null,"module":null,"variable":null,)"
                         R"("sure":null,"scope":"attribute","items":1240,)"
                         R"("items_per_second":11.0,"capacity":null,"bytes":1300234240,)"
                         R"("bytes_per_second":11534336,)"));
  CHECK(mentions(status, R"("bytes":null,"bytes_per_second":null)"));
  CHECK(occurrences(kill_report_json(kill_in(domain)), R"("holders":[{)") == 2);
  CHECK(occurrences(summary_json({.main = domain}), R"("holders":[{)") == 2);
  CHECK(occurrences(kill_report_json({}), R"("holders":[])") == 1);
  CHECK(occurrences(summary_json({}), R"("holders":[])") == 2);
}

TEST_CASE("blame's JSON keeps its fields where there are holders and no stacks") {
  const std::string text = blame_json(std::nullopt, {holder_named("kept")});
  CHECK(text.starts_with(R"({"schema":1,"blame":[],"stacks":{)"));
  CHECK(mentions(text, R"("name":"kept")"));
  CHECK(blame_json(Blame()).ends_with(R"("holders":[]})"));
}

TEST_CASE("the summary and top give each holder once, on a line of its own") {
  const DomainState domain = with_two_holders();
  const std::string sentence = holder_sentence(domain.diagnosis.holders.front());
  const std::string summary = unwrapped(summary_text({.main = domain}, "node7"));
  CHECK(mentions(summary, "\n  Holder       " + sentence + "\n"));
  CHECK(mentions(top_text(domain), "\n  holder  " + sentence + "\n"));
  for (const std::string& text : {summary, top_text(domain)}) {
    CHECK(occurrences(text, sentence) == 1);
    CHECK(mentions(text, "history (list) has 1,240 Tensors"));
    CHECK(mentions(text, "main_growth (growth in the main process)."));
  }
}

TEST_CASE("a kill report's holders read back to the same page") {
  const KillReport kill = kill_in(with_two_holders());
  const auto read = must(json::read_kill_reports(kill_report_json(kill)));
  const std::string page = report::page_data(report::Contents(summarize_kills(read)));
  CHECK(mentions(page, R"("name":"history","process":"rank 1 trainer","type":"list of Tensor")"));
  CHECK(page == report::page_data(report::Contents(summarize_kills({kill}))));
}

TEST_CASE("a holder's name stays text") {
  const DomainState domain = with_two_holders("</script>\x1b[2J\xff");
  const std::string page =
      report::page_html(report::Contents(summarize_kills({kill_in(domain)})), "");
  const std::string warning = MessagePlanner().plan({.domains = {domain}}).at(0).text;
  for (const std::string& text : {summary_text({.main = domain}, "node7"), top_text(domain),
                                  summary_json({.main = domain}), page, warning}) {
    CHECK(mentions(text, "\\x1b[2J"));
    CHECK_FALSE(mentions(text, "\x1b[2J"));
  }
  CHECK_FALSE(mentions(page, "</script>\\"));
}

TEST_CASE("a warning is repeated once for its first holder, and once when guessing ends") {
  using Counts = std::vector<size_t>;
  const DomainState guess = alarmed(Remedy::Kind::find_holder);
  const DomainState known = alarmed(Remedy::Kind::enable_gc);
  const DomainState held = with_two_holders();
  const DomainState other = with_two_holders("other");
  CHECK(messages_for({guess, guess, held, guess, held, other, known}) ==
        Counts{1, 0, 1, 0, 0, 0, 0});
  CHECK(messages_for({guess, known, guess, known, held, known, held}) ==
        Counts{1, 1, 0, 0, 1, 0, 0});
  CHECK(messages_for({held, known, held, other}) == Counts{1, 0, 0, 0});
  CHECK(messages_for({held, guess, held}) == Counts{1, 0, 0});
  DomainState in_a_library = held;
  in_a_library.diagnosis.holders.front().objects.own = false;
  CHECK(messages_for({guess, in_a_library, in_a_library, held}) == Counts{1, 1, 0, 1});
  DomainState level = alarmed(Remedy::Kind::too_early);
  level.diagnosis.remedies.clear();
  CHECK(messages_for({guess, level, guess}) == Counts{1, 0, 0});
}

}  // namespace oomcast::test
