#include "exporters/text/blame.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "exporters/text/names.h"
#include "exporters/text/native.h"

namespace oomcast {
namespace {

std::string trust_sentence(const Blame& blame, const BlamedLine& first) {
  const bool is_largest = &first == &*std::ranges::find(blame.lines, false, &BlamedLine::startup);
  const char* reuse = "when a leak reuses freed memory, the line that freed it takes new pages";
  if (first.uses_holder) {
    return is_largest ? ""
                      : fmt::format("The first line is not the largest, but its code uses {}: {}.",
                                    blame.holder, reuse);
  }
  if (!may_be_reuse(first)) return "";
  if (blame.holder.empty())
    return fmt::format("These lines may not be what keeps the memory: {}.", reuse);
  const std::string where =
      blame.holder_used_in.empty() || blame.holder_used_in.size() > 4
          ? ""
          : fmt::format(", which is used in {}", fmt::join(blame.holder_used_in, ", "));
  return fmt::format("None of these lines is known to add to {}{}. They may be wrong: {}.",
                     blame.holder, where, reuse);
}

}  // namespace

bool may_be_reuse(const BlamedLine& line) {
  return !line.uses_holder && line.library.empty() && 2 * line.held.fresh > line.held.total();
}

std::string place_of(const StackFrame& frame) {
  return fmt::format("{}:{} in {}", frame.file, frame.line > 0 ? std::to_string(frame.line) : "?",
                     frame.function);
}

std::string place_of(const BlamedLine& line) {
  if (line.origin == Origin::native) return "native code";
  if (line.origin == Origin::unread) return "Python that could not be read";
  StackFrame at = line.at;
  at.file.erase(0, at.file.rfind('/') + 1);
  return place_of(at) + (line.origin == Origin::library ? " (a library)" : "") +
         (line.library.empty() ? "" : ", into " + library_name(line.library));
}

std::string blame_sentence(const Blame& blame, const BlamedLine& line) {
  std::string text = place_of(line) + ":";
  const StackBytes& held = line.held;
  for (const auto& [bytes, kind] :
       {std::pair(held.copied, "copied"), {held.fresh, "new"}, {held.shared, "shared"}}) {
    if (bytes * 20 > held.total()) text += fmt::format(" {} {},", bytes_text(bytes), kind);
  }
  if (line.startup) return text + " at start-up";
  return text + fmt::format(" {:.0f}% of growth", 100 * blame.share_of(line));
}

std::string gc_disabled_sentence(const Blame& blame) {
  std::vector<int32_t> workers;
  std::vector<int32_t> others;
  for (const Collector& collector : blame.collectors) {
    if (!collector.enabled) (collector.in_worker ? workers : others).push_back(collector.pid);
  }
  const auto& pids = workers.empty() ? others : workers;
  if (pids.empty()) return "";
  const char* one = workers.empty() ? "process" : "worker";
  const char* many = workers.empty() ? "processes" : "workers";
  return fmt::format("The garbage collector is disabled in {} {} (pid {}{}).", pids.size(),
                     pids.size() == 1 ? one : many, pids.front(), pids.size() == 1 ? "" : ", ...");
}

std::string enable_gc_sentence(bool in_workers) {
  return std::string(
             in_workers
                 ? "Call gc.enable() in worker_init_fn: a forked worker inherits gc.disable()"
                 : "Call gc.enable(), or gc.collect() every few steps") +
         ". Until then, no reference cycle is freed.";
}

// A line with under four sampled pages is left out, since its size is mostly sampling error.
std::vector<const BlamedLine*> growing_lines(const Blame& blame, size_t most) {
  constexpr double kLeastShare = 0.01;
  const BlamedLine* leading = blame.leading_line();
  std::vector<const BlamedLine*> lines;
  if (leading != nullptr && leading->uses_holder) lines.push_back(leading);
  for (const BlamedLine& line : blame.lines) {
    if (!line.startup && lines.size() < most && blame.share_of(line) >= kLeastShare &&
        line.held.total() >= 4 * blame.sample_bytes && std::ranges::count(lines, &line) == 0) {
      lines.push_back(&line);
    }
  }
  return lines;
}

std::vector<std::string> blame_remarks(const Blame& blame) {
  std::vector<std::string> rows;
  const auto top = growing_lines(blame, 1);
  if (std::string trust = top.empty() ? "" : trust_sentence(blame, *top[0]); !trust.empty())
    rows.push_back(std::move(trust));
  if (const auto coverage = blame.coverage()) {
    rows.push_back(fmt::format("The sampled lines cover about {:.0f}% of the job's growth.",
                               5 * std::round(20 * *coverage)));
  }
  const auto startup = std::ranges::find(blame.lines, true, &BlamedLine::startup);
  if (startup != blame.lines.end()) {
    rows.push_back(fmt::format("Start-up took another {}, most at {}.",
                               bytes_text(blame.all.total() - blame.growth()), place_of(*startup)));
  }
  if (!top.empty() && 2 * top[0]->held.shared > top[0]->held.total()) {
    rows.emplace_back(
        "Shared memory counts where it was received; look for what keeps it after that line.");
  }
  if (const std::string fact = gc_disabled_sentence(blame); !fact.empty()) {
    const auto off_in_worker = [](const Collector& c) { return c.in_worker && !c.enabled; };
    rows.push_back(fact + " " +
                   enable_gc_sentence(std::ranges::any_of(blame.collectors, off_in_worker)));
  }
  rows.insert(rows.end(), blame.notes.begin(), blame.notes.end());
  return rows;
}

std::vector<std::string> blame_summary(const Blame& blame) {
  constexpr size_t kMostLines = 3;
  std::vector<std::string> rows;
  for (const BlamedLine* line : growing_lines(blame, kMostLines))
    rows.push_back(blame_sentence(blame, *line));
  if (rows.empty()) rows.emplace_back("no line kept enough memory to measure");
  std::ranges::move(blame_remarks(blame), std::back_inserter(rows));
  return rows;
}

std::string blame_text(const Blame& blame) {
  constexpr size_t kMostLines = 10;
  constexpr size_t kMostFrames = 12;
  const std::string time = format_duration(to_seconds(blame.time_ns - blame.began_ns));
  const auto lines = growing_lines(blame, kMostLines);
  std::vector<std::string> rows;
  if (lines.empty()) {
    rows.push_back("No line kept enough memory to measure in " + time +
                   ". For slow growth, give a longer --duration.");
  } else {
    rows.push_back(fmt::format("{} was allocated in {} and is still resident.",
                               bytes_text(blame.growth()), time));
    rows.emplace_back();
  }
  for (const BlamedLine* line : lines) rows.push_back("  " + blame_sentence(blame, *line));
  if (!lines.empty() && !lines[0]->stack.empty()) {
    const std::vector<StackFrame>& stack = lines[0]->stack;
    rows.emplace_back();
    rows.push_back(
        fmt::format("The first, in pid {} (most recent call last):", lines[0]->pids.at(0)));
    // The frames shown surround the blamed line, however deep the library calls below it go.
    const auto at = static_cast<size_t>(
        std::find(stack.rbegin(), stack.rend(), lines[0]->at).base() - stack.begin());
    const size_t end = std::min(stack.size(), at + kMostFrames / 2);
    const size_t begin = end - std::min(end, kMostFrames);
    if (begin > 0) rows.emplace_back("    ...");
    for (size_t i = begin; i < end; ++i)
      rows.push_back((i + 1 == at ? "  > " : "    ") + place_of(stack[i]));
    if (end < stack.size()) rows.emplace_back("    ...");
  }
  const size_t before = rows.size();
  std::ranges::move(blame_remarks(blame), std::back_inserter(rows));
  std::string text;
  for (size_t i = 0; i < rows.size(); ++i)
    text += (i == before ? "\n" : "") + printable(rows[i]) + "\n";
  return text;
}

}  // namespace oomcast
