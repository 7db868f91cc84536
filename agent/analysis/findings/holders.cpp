#include "agent/analysis/findings/holders.h"

#include <algorithm>
#include <cmath>

#include "agent/analysis/findings/native_holders.h"
#include "agent/analysis/track/statistics.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

using Counts = std::span<const HeapCount>;

constexpr size_t kMostHolders = 3;
// Shares of a process's growth. An object with less than the first is not listed. While the sized
// objects have less than the second, those of unknown size are considered.
constexpr double kLeastShare = 0.15;
constexpr double kExplainedShare = 0.5;
constexpr double kLeastCorrelation = 0.6;

int64_t HeapCount::*figure_of(const HeldObjects& objects) {
  return objects.keeping == Keeping::array ? &HeapCount::bytes : &HeapCount::items;
}

// From the last count at or before `from_ns` on, and from earlier if that leaves under `fewest`.
Counts counts_since(Counts counts, int64_t from_ns, size_t fewest) {
  while (counts.size() > fewest && counts[1].time_ns <= from_ns) counts = counts.subspan(1);
  return counts;
}

double rate_of(Counts counts, int64_t HeapCount::*figure) {
  Curve curve;
  for (const HeapCount& count : counts)
    curve.push_back({to_seconds(count.time_ns), static_cast<double>(count.*figure)});
  return fitted_line(curve).slope;
}

// Pearson's, between a figure and the process's memory. Where that memory has not changed, the
// growth is outside the process's RSS, and the figure is compared with time.
double correlation(Counts counts, int64_t HeapCount::*figure) {
  const bool rss_grows = counts.back().process_bytes > counts.front().process_bytes;
  const auto other = rss_grows ? &HeapCount::process_bytes : &HeapCount::time_ns;
  double x = 0, y = 0, xx = 0, yy = 0, xy = 0;
  for (const HeapCount& count : counts) {
    const auto a = static_cast<double>(count.*figure) - static_cast<double>(counts[0].*figure);
    const auto b = static_cast<double>(count.*other) - static_cast<double>(counts[0].*other);
    x += a, y += b, xx += a * a, yy += b * b, xy += a * b;
  }
  const auto n = static_cast<double>(counts.size());
  const double spread = (n * xx - x * x) * (n * yy - y * y);
  return spread > 0 ? (n * xy - x * y) / std::sqrt(spread) : 0;
}

// How often the figure rose; 0 if it also fell by more than half of its gain.
int steady_rises(Counts counts, int64_t HeapCount::*figure) {
  int rises = 0;
  double highest = 0;
  double fall = 0;
  for (size_t i = 1; i < counts.size(); ++i) {
    rises += counts[i].*figure > counts[i - 1].*figure ? 1 : 0;
    highest = std::max(highest, static_cast<double>(counts[i - 1].*figure));
    fall = std::max(fall, highest - static_cast<double>(counts[i].*figure));
  }
  const double gain =
      static_cast<double>(counts.back().*figure) - static_cast<double>(counts.front().*figure);
  return gain > 2 * fall ? rises : 0;
}

// A census can meet an object just as it is replaced. One such count, far below the line between
// its neighbours, is left out.
std::vector<HeapCount> without_one_dip(Counts counts, int64_t HeapCount::*figure) {
  std::vector<HeapCount> kept(counts.begin(), counts.end());
  for (size_t i = 1; i + 1 < kept.size(); ++i) {
    if (kept[i].*figure >= kept[i - 1].*figure / 2 || kept[i + 1].*figure <= kept[i - 1].*figure)
      continue;
    kept.erase(kept.begin() + static_cast<ptrdiff_t>(i));
    break;
  }
  return kept;
}

struct Candidate {
  Holder holder;
  double share = 0;         // of the process's growth, by its readable bytes
  double process_rate = 0;  // bytes a second
  double fit = 0;           // how well its objects of unknown size follow the growth
  bool is_reached = true;   // a variable leads to it
};

std::optional<Candidate> examine(const HeapSeries& series, const ProcessRef& process,
                                 int64_t from_ns, double rate) {
  constexpr size_t kFewestCounts = 4;
  const HeldObjects& objects = series.objects;
  const bool is_array = objects.keeping == Keeping::array;
  const auto figure = figure_of(objects);
  const std::vector<HeapCount> sound = without_one_dip(series.counts, figure);
  const Counts counts = counts_since(sound, from_ns, kFewestCounts);
  if (counts.size() < 2 || counts.back().time_ns <= counts.front().time_ns ||
      has_stopped(series, from_ns))
    return std::nullopt;
  const int rises = steady_rises(counts, figure);
  const HeapCount& now = counts.back();
  const double items_rate = is_array ? 0 : rate_of(counts, &HeapCount::items);
  double bytes_rate = rate_of(counts, &HeapCount::bytes);
  // A large container's bytes are sampled anew when it gains one item, which can look like growth.
  if (!is_array) {
    bytes_rate = std::min(bytes_rate, 4 * items_rate * static_cast<double>(now.bytes) /
                                          std::max(static_cast<double>(now.items), 1.0));
  }
  // A process's RSS can miss the shared memory that it keeps, but nothing else.
  const double process_rate =
      std::max({rate, rate_of(counts, &HeapCount::process_bytes), objects.shared ? bytes_rate : 0});
  bytes_rate = std::min(bytes_rate, process_rate);
  if (process_rate <= 0) return std::nullopt;
  const double share = bytes_rate / process_rate;
  const double gained = bytes_rate * to_seconds(now.time_ns - counts.front().time_ns);
  // One rise is enough only where it is large, and most of the growth.
  if (rises < (share > kExplainedShare && gained > 16 * kMiB ? 1 : 2)) return std::nullopt;

  const bool has_unsized = objects.keeping == Keeping::graph ||
                           (!is_array && steady_rises(counts, &HeapCount::unsized) > 1);
  return Candidate{.holder = {process, objects, now.items, items_rate,
                              static_cast<double>(now.bytes), bytes_rate},
                   .share = gained >= kMiB ? share : 0,
                   .process_rate = process_rate,
                   .fit = has_unsized && rises >= 2 ? correlation(counts, figure) : 0,
                   .is_reached = objects.scope != Scope::none};
}

// Whether objects of unknown size can be what keeps a library's memory, and name it better.
bool could_keep(const HeldObjects& held, const Holder& native) {
  if (native.objects.keeping == Keeping::allocator) return false;
  if (held.scope == Scope::none) return held.keeping == Keeping::garbage && native.is_vague();
  const std::string_view library = library_of(native.objects.library);
  if (held.keeping == Keeping::graph || held.graphs)
    return native.is_vague() || library == "PyTorch";
  return (held.own || native.is_vague()) && !held.library.empty() &&
         library == library_of(held.library);
}

// Objects whose size is not known come first if they could keep a library's memory, and then stand
// for its arrays and the free gaps between them. Otherwise they come last.
void add_native(std::vector<RankedHolder>& ranked, std::vector<Holder> natives) {
  if (natives.empty()) return;
  const double largest = natives.front().bytes_per_second.value_or(0);
  bool is_kept = false;
  for (RankedHolder& python : ranked) {
    const double sized = python.holder.bytes_per_second.value_or(0);
    if (python.weight <= 1.01 * sized) continue;
    const bool keeps = std::ranges::any_of(
        natives, [&](const Holder& native) { return could_keep(python.holder.objects, native); });
    python.weight = keeps ? python.weight + largest : sized + python.weight / 100;
    is_kept = is_kept || keeps;
  }
  std::erase_if(natives, [&](const Holder& native) {
    const KnownHolder* known = native.native ? native.native->known : nullptr;
    return is_kept && (known != nullptr ? known->is_guess : !native.is_vague());
  });
  // Gaps come after what is in use: they lie between it, and no setting would end its growth.
  for (Holder& native : natives) {
    const bool is_free = native.objects.keeping == Keeping::allocator;
    const double weight = native.bytes_per_second.value_or(0) * (is_free ? kLeastShare : 1);
    ranked.push_back({std::move(native), weight});
  }
}

}  // namespace

bool has_stopped(const HeapSeries& series, int64_t from_ns) {
  constexpr int64_t kLeastGain = int64_t{16} << 20;
  const Counts counts = counts_since(series.counts, from_ns, 2);
  if (counts.empty()) return false;
  const auto figure = figure_of(series.objects);
  const auto level = std::ranges::find(counts, counts.back().*figure, figure);
  return counts.back().process_bytes - level->process_bytes >
         std::max(level->process_bytes - counts.front().process_bytes, kLeastGain);
}

std::vector<RankedHolder> rank_holders(const Census& census, const ProcessRef& process,
                                       int64_t from_ns, double rate) {
  std::vector<Candidate> candidates;
  for (const HeapSeries& series : census.growing) {
    if (auto found = examine(series, process, from_ns, rate)) candidates.push_back(*found);
  }
  double reached = 0;
  bool any_reached = false;
  for (const Candidate& c : candidates) {
    if (!c.is_reached) continue;
    reached += std::max(c.share, 0.0);
    any_reached = any_reached || c.share >= kLeastShare || c.fit >= kLeastCorrelation;
  }
  // The items that a sample of a container passed over look as if nothing led to them, and so do
  // the tensors that an autograd graph has saved.
  std::erase_if(candidates, [&](const Candidate& c) {
    const bool is_garbage = c.holder.objects.keeping == Keeping::garbage;
    return !c.is_reached && (is_garbage ? reached >= kExplainedShare : any_reached);
  });
  double sized = 0;
  for (const Candidate& c : candidates) sized += std::max(c.share, 0.0);
  std::vector<RankedHolder> ranked;
  for (Candidate& c : candidates) {
    double share = c.share >= kLeastShare ? c.share : 0;
    // Together, the holders gain no more than their process is said to.
    const double growth = rate > 0 && !c.holder.objects.shared ? rate : c.process_rate;
    c.holder.bytes_per_second =
        c.holder.bytes_per_second.value_or(0) / std::max(sized * c.process_rate / growth, 1.0);
    share /= std::max(sized, 1.0);
    if (sized < kExplainedShare && c.fit >= kLeastCorrelation) {
      if (share == 0) c.holder.bytes = c.holder.bytes_per_second = std::nullopt;
      const HeldObjects& held = c.holder.objects;
      share += (1 - sized) * c.fit * (held.own ? 0.5 : known_holder(held) != nullptr ? 0.4 : 0.25);
    }
    if (share > 0) ranked.push_back({c.holder, share * c.process_rate});
  }
  if (sized < kExplainedShare) add_native(ranked, native_holders(census, process, rate));
  std::ranges::stable_sort(ranked, std::greater(), &RankedHolder::weight);
  return ranked;
}

std::vector<Holder> likeliest_holders(std::vector<RankedHolder> ranked) {
  std::ranges::stable_sort(ranked, std::greater(), &RankedHolder::weight);
  std::vector<Holder> holders;
  for (RankedHolder& next : ranked) {
    const auto has_its_name = [&](const Holder& h) {
      return h.objects.name == next.holder.objects.name;
    };
    if (holders.size() < kMostHolders && std::ranges::none_of(holders, has_its_name))
      holders.push_back(std::move(next.holder));
  }
  return holders;
}

}  // namespace oomcast
