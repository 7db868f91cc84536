#include "exporters/terminal/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "exporters/terminal/process_table.h"
#include "exporters/text/names.h"

namespace oomcast::terminal {
namespace {

constexpr size_t kKillsShown = 3;
constexpr size_t kHoldersShown = 3;
constexpr size_t kLabelWidth = 10;
constexpr double kOldSeconds = 5;
constexpr double kRecentKillSeconds = 600;
constexpr double kIdleShm = 0.05;  // a /dev/shm that is less full is not listed

// "2026-03-01 12:00:05 UTC" from RFC 3339.
std::string clock_text(const std::string& time) {
  if (time.size() < 20 || !time.ends_with('Z')) return time;
  return time.substr(0, 10) + " " + time.substr(11, 8) + " UTC";
}

class Layout {
 public:
  Layout(const PageData& data, const ViewOptions& view, size_t width)
      : data_(data), view_(view), width_(width), trees_(trees_of(data.status, view.filter)) {}

  Page page() && {
    add_head();
    const std::vector<const Domain*> domains = listed_domains();
    add_limits(domains);
    // Only the most urgent forecast comes before the tree, so that a small screen shows both.
    const bool has_alarm = !domains.empty() && in_trouble(*domains[0]);
    const bool kills_first = trees_.empty();
    if (has_alarm) add_forecast(*domains[0]);
    if (kills_first) add_kills();
    if (!kills_first) add_recent_kill();
    add_trees();
    for (const Domain* domain : std::span(domains).subspan(has_alarm ? 1 : 0)) {
      if (in_trouble(*domain) || (!cause_text(*domain).empty() && is_most_urgent_of_a_job(domain)))
        add_forecast(*domain);
    }
    if (!kills_first) add_kills();
    add_legend();
    return std::move(page_);
  }

 private:
  void add_wrapped(const Line& line, size_t indent = 2) {
    add(page_.body, line.wrapped(width_, indent));
  }

  static void add(std::vector<Line>& to, std::vector<Line> lines) {
    std::ranges::move(lines, std::back_inserter(to));
  }

  void new_section() {
    if (!page_.body.empty()) page_.body.emplace_back();
  }

  void add_head() {
    const Status& status = data_.status;
    Line title("oomcast", Tone::strong);
    title.add("  " + data_.origin).add("  " + status.source, Tone::faint);
    const Line clock("  " + clock_text(status.time), Tone::faint);
    if (title.width() + clock.width() <= width_) title.add(clock);
    page_.head.push_back(title.clipped(width_));

    const auto notice = [&](const std::string& text, Tone tone) {
      add(page_.head, Line(text, tone).clipped(3 * width_).wrapped(width_, 2));
    };
    const std::string age = format_duration(data_.age_seconds);
    if (!data_.problem.empty()) {
      notice(fmt::format("These figures are {} old: {}", age, data_.problem), Tone::alarm);
    } else if (data_.age_seconds >= kOldSeconds) {
      notice("No new sample for " + age, Tone::warning);
    }
  }

  [[nodiscard]] std::vector<const Domain*> listed_domains() const {
    std::set<const Domain*> wanted;
    for (const Tree& tree : trees_) wanted.insert(tree.domains.begin(), tree.domains.end());
    std::vector<const Domain*> listed;
    for (const Domain& domain : data_.status.domains) {
      const bool idle = !domain.is().memory && !in_trouble(domain) && domain.used && domain.limit &&
                        *domain.used < kIdleShm * *domain.limit;
      if (!idle && (view_.filter.empty() || wanted.contains(&domain))) listed.push_back(&domain);
    }
    std::ranges::stable_sort(listed, [](auto* a, auto* b) { return more_urgent(*a, *b); });
    return listed;
  }

  // A wider limit repeats a tighter one's diagnosis, so only a job's most urgent is explained.
  bool is_most_urgent_of_a_job(const Domain* domain) const {
    return !domain->is().memory || std::ranges::any_of(trees_, [&](const Tree& tree) {
      return !tree.domains.empty() && tree.domains[0] == domain;
    });
  }

  void add_limits(const std::vector<const Domain*>& domains) {
    std::vector<Row> rows;
    for (const Domain* domain : domains) {
      const Tone tone = tone_of(*domain);
      const std::string place = workload_name(domain->place);
      if (!domain->enforced) legend_.insert("* advisory: nothing enforces it");
      rows.push_back(
          {Line(place.empty() ? domain_text(*domain) : place + " " + domain_text(*domain)),
           Line(size_text(domain->used)),
           Line(size_text(domain->limit) + (domain->enforced ? "" : "*")),
           Line(size_text(domain->headroom), tone),
           Line(data_.sparklines.draw(*domain, sparkline_cells(width_)), tone),
           Line(countdown_text(*domain), tone),
           Line(cause_text(*domain), tone).clipped(kLongestWord)});
    }
    if (rows.empty()) return;
    add(page_.body, tabulate({{"DOMAIN", 14},
                              {"USED", 8, 3, true},
                              {"LIMIT", 8, 1, true},
                              {"HEADROOM", 8, 5, true},
                              {"HISTORY", 0, 2},
                              {"KILL IN", 8, 6, true},
                              {"CAUSE", 0, 4}},
                             rows, width_));
  }

  void add_field(std::string_view label, const std::string& text) {
    if (text.empty()) return;
    add_wrapped(Line("  ").add(label, Tone::faint).pad_to(kLabelWidth).add(text), kLabelWidth);
  }

  void add_advice(const Domain& domain) {
    if (!view_.advice || cause_text(domain).empty()) return;
    add_field("cause", explanation_text(domain));
    for (size_t i = 0; i < std::min(domain.holders.size(), kHoldersShown); ++i)
      add_field("holder", domain.holders[i].text);
    add_field("remedy", domain.remedy);
  }

  void add_forecast(const Domain& domain) {
    if (!view_.advice && !in_trouble(domain)) return;
    Workload workload = domain.place;
    if (domain.workloads.size() == 1) workload.name = domain.workloads[0];
    const std::string name = workload_name(workload);
    const bool is_host = domain.is().whole_node;
    Line line(name.empty() || is_host ? domain_text(domain) : name, Tone::strong);
    line.add(": ").add(outlook_text(domain), tone_of(domain));
    if (in_trouble(domain) && page_.alarm.width() == 0) page_.alarm = line;
    if (domain.seconds && domain.earliest && domain.latest && !domain.thrashing) {
      line.add(fmt::format(" ({} to {})", format_duration(*domain.earliest),
                           format_duration(*domain.latest)));
      const std::string_view shape = shape_words(json::named(domain.shape, Shape::unknown));
      if (!shape.empty()) line.add(", ").add(shape);
    } else if (!in_trouble(domain) && domain.growth && *domain.growth > 0) {
      line.add("; growing " + format_rate(*domain.growth));
      if (domain.plateau) line.add(", to level off at " + size_text(domain.plateau));
    }
    new_section();
    add_wrapped(line);
    if (view_.advice && !name.empty() && !is_host) add_field("limit", domain_text(domain));
    if (in_trouble(domain) && domain.enforced && domain.victim.pid != 0) {
      const bool named = domain.victim.workload.name == workload.name && !is_host;
      add_field("victim", with_workload(process_text(domain.victim),
                                        named ? Workload{} : domain.victim.workload));
    }
    add_advice(domain);
  }

  // The newest first.
  [[nodiscard]] std::vector<const Kill*> listed_kills() const {
    std::vector<const Kill*> kills;
    for (size_t i = data_.kills ? data_.kills->size() : 0; i-- > 0;) {
      const Kill& kill = (*data_.kills)[i];
      if (matches(kill.victim, view_.filter)) kills.push_back(&kill);
    }
    return kills;
  }

  void add_recent_kill() {
    const std::vector<const Kill*> kills = listed_kills();
    if (kills.empty()) return;
    const auto now = json::unix_ns(data_.status.time);
    const auto then = json::unix_ns(kills[0]->time);
    if (!now || !then) return;
    const double seconds = std::floor(to_seconds(*now)) - std::floor(to_seconds(*then));
    if (seconds > kRecentKillSeconds) return;
    new_section();
    const std::string age = format_duration(std::max(seconds, 0.0));
    page_.body.push_back(
        Line("Killed " + age + " ago: ", Tone::alarm).add(kill_line(*kills[0])).clipped(width_));
  }

  void add_kills() {
    const std::vector<const Kill*> kills = listed_kills();
    if (data_.kills && kills.empty()) return;
    new_section();
    if (!data_.kills) {
      add_wrapped(Line("Past kills are unknown: the agent did not list them.", Tone::warning));
      return;
    }
    const size_t shown = std::min(kills.size(), kKillsShown);
    add_wrapped(Line(shown < kills.size()
                         ? fmt::format("KILLS, the last {} of {}", shown, kills.size())
                         : "KILLS",
                     Tone::faint));
    for (size_t i = 0; i < shown; ++i) {
      add_wrapped(Line(clock_text(kills[i]->time) + "  ").add(kill_line(*kills[i])));
      if (const auto& domain = kills[i]->domain; domain && i == 0) add_advice(*domain);
    }
  }

  void add_trees() {
    new_section();
    if (trees_.empty()) {
      add_wrapped(Line(view_.filter.empty() ? "No job is in sight."
                                            : "No workload matches '" + view_.filter + "'."));
      if (data_.status.source == "procfs")
        add_wrapped(Line("Without root, other users' jobs go unseen."));
      return;
    }
    page_.tree_titles = page_.body.size();
    add(page_.body, ProcessTable{data_.sparklines, view_.workers, width_, legend_}.lines(trees_));
  }

  void add_legend() {
    const Status& status = data_.status;
    if (data_.sparklines.seconds() > 0) {
      legend_.insert("sparklines span " + format_duration(data_.sparklines.seconds()));
    }
    if (!legend_.empty()) {
      new_section();
      add_wrapped(Line(fmt::format("{}", fmt::join(legend_, "; ")), Tone::faint));
    }
    add_wrapped(Line(data_.warning, Tone::warning));
    std::vector<std::string> probes_off;
    for (const json::Probe& probe : status.probes) {
      if (!probe.attached) probes_off.push_back(probe.name);
    }
    if (!probes_off.empty()) {
      add_wrapped(
          Line(fmt::format("Probes that are off: {}", fmt::join(probes_off, ", ")), Tone::warning));
    }
    if (status.processes_over_cap > 0) {
      add_wrapped(
          Line(fmt::format("{} processes over the cap are not shown", status.processes_over_cap),
               Tone::warning));
    }
  }

  const PageData& data_;
  const ViewOptions& view_;
  size_t width_;
  std::vector<Tree> trees_;
  std::set<std::string> legend_;
  Page page_;
};

}  // namespace

Page lay_out(const PageData& data, const ViewOptions& view, size_t width) {
  return Layout(data, view, std::max<size_t>(width, 2)).page();
}

}  // namespace oomcast::terminal
