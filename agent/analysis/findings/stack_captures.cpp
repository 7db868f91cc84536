#include "agent/analysis/findings/stack_captures.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "agent/base/units.h"

namespace oomcast {
namespace {

constexpr size_t kMostCaptures = 16;
constexpr int64_t kSignificantBytes = int64_t{8} << 20;

// A worker that began after the capture is known by its parent.
bool covers(const Blame& blame, const ProcessSample& process) {
  return std::ranges::binary_search(blame.pids, process.key.pid) ||
         std::ranges::binary_search(blame.pids, process.parent.pid);
}

// A line that has kept nothing since `began_ns` is start-up, unless little else is left.
void mark_startup(Blame& blame, int64_t began_ns) {
  Blame marked = blame;
  for (BlamedLine& line : marked.lines) line.startup = line.startup || line.newest_ns < began_ns;
  if (marked.growth() >= kSignificantBytes) blame = std::move(marked);
}

// Of the domain's watched processes, between two times.
double growth_between(DomainPoints points, int64_t from_ns, int64_t to_ns) {
  const auto held_at = [&](int64_t time_ns) {
    const auto after = std::ranges::upper_bound(points, to_seconds(time_ns), {}, &DomainPoint::t);
    const Parts& parts = (after == points.begin() ? after : after - 1)->parts;
    return parts.cow + parts.workers + parts.main + parts.shmem;
  };
  return held_at(to_ns) - held_at(from_ns);
}

void mark_holder_lines(Blame& blame) {
  for (BlamedLine& line : blame.lines) {
    // A library can have a function of the same name, so only the line's own file counts.
    const auto uses_it = [&](const StackFrame& frame) {
      return frame.file == line.at.file &&
             std::ranges::count(blame.holder_used_in, frame.function) > 0;
    };
    line.uses_holder = line.origin == Origin::own && line.held.total() >= 4 * blame.sample_bytes &&
                       (uses_it(line.at) || std::ranges::any_of(line.stack, uses_it));
    line.library = !line.startup && 2 * line.held.fresh > blame.growth() ? blame.library : "";
  }
}

}  // namespace

void set_holder(Blame& blame, const Holder& holder) {
  const HeldObjects& held = holder.objects;
  const bool is_library =
      holder.native && holder.native->is_sure && held.keeping == Keeping::native;
  blame.holder = holder.native ? "" : held.name;
  blame.holder_used_in = held.used_in;
  blame.library = is_library ? held.library : "";
  mark_holder_lines(blame);
}

std::optional<Blame> StackCaptures::add(const Snapshot& snapshot,
                                        std::span<const Identity> identities) {
  const auto& fresh = snapshot.blame;
  std::erase_if(entries_, [&](const Entry& entry) {
    const auto covered = [&](const ProcessSample& p) { return covers(entry.blame, p); };
    return !fresh && std::ranges::none_of(snapshot.processes, covered) && snapshot.kills.empty();
  });
  if (!fresh) return std::nullopt;
  if (entries_.empty() || entries_.back().blame.began_ns != fresh->began_ns) {
    if (entries_.size() == kMostCaptures) entries_.erase(entries_.begin());
    entries_.emplace_back();
  }
  Entry& entry = entries_.back();
  // The last reading before a kill is the one that explains it.
  if (!snapshot.kills.empty() && fresh->all.total() < entry.blame.all.total()) return std::nullopt;

  Blame before = std::exchange(entry.blame, *fresh);
  Blame& blame = entry.blame;
  blame.holder = std::move(before.holder);
  blame.holder_used_in = std::move(before.holder_used_in);
  blame.library = std::move(before.library);
  // Until explain() measures it again, the lines are taken to cover the same share as before.
  if (before.all.total() > 0) {
    blame.measured_growth = before.measured_growth * static_cast<double>(blame.all.total()) /
                            static_cast<double>(before.all.total());
  }
  mark_holder_lines(blame);
  std::vector<int32_t> workers;
  for (size_t i = 0; i < snapshot.processes.size(); ++i) {
    const ProcessSample& process = snapshot.processes[i];
    const bool copies = process.facts.forked && process.cow_copied > 2 * kSignificantBytes;
    if (!covers(blame, process) || (identities[i].role != Role::worker && !copies)) continue;
    workers.push_back(process.key.pid);
    if (!entry.first_worker_ns) entry.first_worker_ns = process.key.start_ns;
  }
  for (Collector& collector : blame.collectors) {
    collector.in_worker = std::ranges::count(workers, collector.pid) > 0 ||
                          std::ranges::count(entry.workers, collector.pid) > 0;
  }
  entry.workers = std::move(workers);
  mark_startup(blame, std::max(entry.first_worker_ns.value_or(0), entry.growing_since_ns));
  return blame;
}

std::optional<Blame> StackCaptures::explain(const Findings& found, const Scene& scene) {
  const std::vector<Holder>& holders = found.heap.holders;
  for (size_t left = entries_.size(); left > 0; --left) {
    Entry& entry = entries_[left - 1];
    const auto is_relevant = [&](const Member& member) {
      const ProcessSample& process = member.state->sample;
      return (!found.culprit || found.culprit->pid == process.key.pid) &&
             covers(entry.blame, process);
    };
    if (std::ranges::none_of(scene.occupants.members, is_relevant)) continue;
    if (scene.forecast.kill && entry.growing_since_ns == 0)
      entry.growing_since_ns = std::llround((found.now.t - found.window_seconds) * 1e9);
    if (!holders.empty() && found.cause != Cause::cow) set_holder(entry.blame, holders.front());
    if (scene.one_workload && scene.sample.is().memory)
      entry.blame.measured_growth =
          growth_between(scene.points, entry.blame.began_ns, entry.blame.time_ns);
    // The blame is copied at every sample, so only the leading line keeps its stack.
    Blame blame = entry.blame;
    const BlamedLine* leading = blame.leading_line();
    for (BlamedLine& line : blame.lines) {
      if (&line != leading) line.stack.clear();
    }
    return blame;
  }
  return std::nullopt;
}

std::optional<Blame> StackCaptures::explain(const KillReport& report) const {
  const ProcessSample* suspect = &report.victims.front().sample;
  if (report.domain && report.domain->diagnosis.culprit) {
    const auto found = std::ranges::find(report.processes, report.domain->diagnosis.culprit->pid,
                                         [](auto& process) { return process.sample.key.pid; });
    if (report.domain->diagnosis.cause == Cause::neighbour) return std::nullopt;
    if (found != report.processes.end()) suspect = &found->sample;
  }
  const auto newest = std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
    return covers(entry.blame, *suspect);
  });
  return newest != entries_.rend() ? std::optional(newest->blame) : std::nullopt;
}

}  // namespace oomcast
