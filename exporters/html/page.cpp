#include "exporters/html/page.h"

#include <fmt/core.h>

#include "agent/base/text.h"
#include "exporters/html/verdict.h"
#include "exporters/text/job_summary.h"

namespace oomcast::report {
namespace {

std::string as_html(std::string_view text) {
  std::string out;
  for (const char c : printable(text)) {
    out += c == '<' ? "&lt;" : c == '&' ? "&amp;" : std::string(1, c);
  }
  return out;
}

// Without a "<", nothing in it can end its script element.
std::string as_script(std::string_view json) {
  std::string out;
  for (const char c : json) c == '<' ? out.append("\\u003c") : out.append(1, c);
  return out;
}

}  // namespace

Contents::Contents(RecordingSummary summary) : RecordingSummary(std::move(summary)) {
  if (crowded) notes.push_back(crowding_sentence(*crowded));
  if (const size_t shown = domains.size(); shown < domain_count) {
    notes.push_back(
        recorded ? fmt::format("These are the {} most troubled of {} limits.", shown, domain_count)
                 : fmt::format("These are the newest {} of {} kill reports.", shown, domain_count));
  }
  if (health.lost_kill_events > 0)
    notes.push_back(fmt::format("Kill events lost in recording: {}.", health.lost_kill_events));
  if (health.processes_over_cap > 0) {
    notes.push_back(fmt::format("Processes over --max-processes, and so unwatched: {}.",
                                health.processes_over_cap));
  }
}

std::string page_html(const Contents& contents, std::string_view version) {
  const Verdict verdict = verdict_on(contents);
  std::string notes;
  for (const std::string& note : contents.notes) notes += note + " ";
  const std::map<std::string_view, std::string> values{
      {"headline", as_html(verdict.headline)}, {"summary", as_html(verdict.summary)},
      {"remedy", as_html(verdict.remedy)},     {"rescues", as_html(verdict.rescues)},
      {"evidence", as_html(verdict.evidence)}, {"notes", as_html(notes)},
      {"version", as_html(version)},           {"data", as_script(page_data(contents))}};

  // One pass, so that a value which looks like a placeholder is not replaced.
  constexpr std::string_view kOpen = "{{oomcast.";
  constexpr std::string_view kClose = "}}";
  std::string page;
  std::string_view rest = page_template();
  for (size_t at = rest.find(kOpen); at != std::string_view::npos; at = rest.find(kOpen)) {
    page += rest.substr(0, at);
    rest.remove_prefix(at + kOpen.size());
    const std::string_view name = rest.substr(0, rest.find(kClose));
    page += values.at(name);
    rest.remove_prefix(name.size() + kClose.size());
  }
  return page.append(rest);
}

}  // namespace oomcast::report
