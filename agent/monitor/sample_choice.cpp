#include "agent/monitor/sample_choice.h"

#include <algorithm>
#include <utility>

namespace oomcast {
namespace {

// A unit of work is one process in one sample, which takes a few microseconds to analyse.
constexpr size_t kWorkPerDomain = 25;
constexpr size_t kMostWorkInFull = 1'500'000;
constexpr size_t kWorkWhenChoosing = 400'000;
constexpr size_t kFewestChosen = 1024;
// The gap between chosen samples is the distance from a kill or an end divided by this. The
// analysis coarsens its own history at the same rate.
constexpr size_t kSamplesPerGap = 64;
constexpr double kSmallestPeak = 0.002;  // of the limit, above both ends of its stretch

struct Mark {
  size_t sample = 0;
  int64_t used = 0;
};

// Keeps, of each stretch of a domain's samples, the fullest one if it stands out.
class PeakFinder {
 public:
  static constexpr size_t kStretch = 64;

  explicit PeakFinder(DomainSample domain) : domain_(std::move(domain)) {}
  [[nodiscard]] const DomainSample& domain() const { return domain_; }

  void add(size_t sample, const DomainSample& now) {
    const Mark mark{sample, now.used()};
    if (count_++ == 0) first_ = highest_ = mark;
    if (mark.used > highest_.used) highest_ = mark;
    if (mark.used > top_.used) top_ = mark;
    if (count_ < kStretch) return;
    count_ = 0;
    if (static_cast<double>(highest_.used - std::max(first_.used, mark.used)) >
        kSmallestPeak * static_cast<double>(now.limit))
      peaks_.push_back(highest_);
  }

  // The highest of all, and the highest peak in each `gap` samples.
  void choose(size_t gap, std::vector<bool>& chosen) const {
    chosen[top_.sample] = true;
    for (auto from = peaks_.begin(); from != peaks_.end();) {
      const auto to =
          std::ranges::lower_bound(from, peaks_.end(), from->sample + gap, {}, &Mark::sample);
      chosen[std::ranges::max_element(from, to, {}, &Mark::used)->sample] = true;
      from = to;
    }
  }

 private:
  DomainSample domain_;
  size_t count_ = 0;
  Mark first_;
  Mark highest_;
  Mark top_;
  std::vector<Mark> peaks_;
};

struct Survey {
  size_t work = 0;
  std::vector<bool> chosen;
  std::vector<size_t> anchors;  // around which every sample is chosen
  std::vector<PeakFinder> live;
  std::vector<PeakFinder> ended;

  // Returns whether a domain has begun or ended.
  bool follow_domains(const std::vector<DomainSample>& domains) {
    const bool changed =
        !std::ranges::equal(domains, live, is_same_domain, {}, &PeakFinder::domain);
    if (changed) {
      auto before = std::exchange(live, {});
      for (const DomainSample& domain : domains) {
        const auto known = std::ranges::find_if(
            before, [&](const PeakFinder& old) { return is_same_domain(old.domain(), domain); });
        live.push_back(known == before.end() ? PeakFinder(domain) : std::move(*known));
        if (known != before.end()) before.erase(known);
      }
      std::ranges::move(before, std::back_inserter(ended));
    }
    for (size_t i = 0; i < live.size(); ++i) live[i].add(chosen.size(), domains[i]);
    return changed;
  }

  void add(RecordingReader& reader) {
    const Snapshot& outline = reader.sample().outline();
    work += reader.sample().process_count() + kWorkPerDomain * outline.domains.size();
    if (chosen.empty() || !outline.kills.empty()) anchors.push_back(chosen.size());
    const bool begins = follow_domains(outline.domains) || reader.run_start();
    if (begins && !chosen.empty()) chosen.back() = true;
    chosen.push_back(begins);
  }
};

}  // namespace

std::vector<bool> choose_samples(RecordingReader& reader) {
  Survey survey;
  reader.rewind(false);
  while (reader.next().value_or(false)) survey.add(reader);
  reader.rewind(true);
  std::vector<bool>& chosen = survey.chosen;
  const size_t gap = std::min(survey.work / kWorkWhenChoosing, chosen.size() / kFewestChosen);
  if (survey.work <= kMostWorkInFull || gap < 2) return std::vector(chosen.size(), true);

  survey.anchors.push_back(chosen.size() - 1);
  for (size_t i = 1; i < survey.anchors.size(); ++i) {
    const size_t from = survey.anchors[i - 1];
    const size_t to = survey.anchors[i];
    for (size_t at = from; at < to;
         at += std::clamp<size_t>(std::min(at - from, to - at) / kSamplesPerGap, 1, gap))
      chosen[at] = true;
    chosen[to] = true;
  }
  for (const auto* finders : {&survey.live, &survey.ended}) {
    for (const PeakFinder& finder : *finders) finder.choose(2 * gap, chosen);
  }
  return std::move(chosen);
}

void SkippedEvents::add(const SampleDecoder& skipped) {
  const Snapshot& outline = skipped.outline();
  ended_.insert(ended_.end(), skipped.ended().begin(), skipped.ended().end());
  censuses_.insert(censuses_.end(), outline.censuses.begin(), outline.censuses.end());
  if (outline.blame) blame_ = outline.blame;
}

void SkippedEvents::move_into(Snapshot& next) {
  if (!ended_.empty()) {
    std::ranges::move(std::exchange(ended_, {}), std::back_inserter(next.processes));
    std::ranges::stable_sort(next.processes, {}, [](auto& p) { return p.key.start_ns; });
  }
  next.censuses.insert(next.censuses.begin(), censuses_.begin(), censuses_.end());
  censuses_.clear();
  if (auto blame = std::exchange(blame_, {}); !next.blame) next.blame = std::move(blame);
}

}  // namespace oomcast
