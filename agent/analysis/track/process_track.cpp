#include "agent/analysis/track/process_track.h"

#include <algorithm>
#include <utility>

#include "agent/analysis/thresholds.h"
#include "agent/analysis/track/statistics.h"
#include "agent/base/units.h"

namespace oomcast {

ProcessTrack::ProcessTrack(const SavedProcessHistory& saved, int32_t pid)
    : inherited_(saved.inherited),
      least_anon_(saved.inherited),
      counted_(saved.cow_counted),
      copied_(saved.cow_copied),
      max_rss_(saved.max_rss),
      major_faults_(saved.major_faults),
      minor_faults_(saved.minor_faults) {
  for (const auto& p : saved.points)
    history_.push(
        {p.t, p.level, p.rss, p.own, p.cow, p.shmem, p.page_tables, p.threads, p.open_files});
  fit_rss_trend(pid);
}

SavedProcessHistory ProcessTrack::saved() const {
  SavedProcessHistory saved{{},       inherited_,    counted_,     copied_,
                            max_rss_, major_faults_, minor_faults_};
  for (const auto& p : history_.points())
    saved.points.push_back(
        {p.t, p.level, p.rss, p.own, p.cow, p.shmem, p.page_tables, p.threads, p.open_files});
  return saved;
}

void ProcessTrack::add(double t, double before, const ProcessSample& sample, bool copies_freed) {
  const ProcessMemory& memory = sample.memory;
  const int64_t anon = memory.anon + memory.swap;
  // The probes count afresh after an agent restart.
  const int64_t counted = sample.cow_copied.value_or(0);
  copied_ += counted >= counted_ ? counted - counted_ : counted;
  counted_ = counted;
  follow_inherited(sample);
  if (copies_freed) copied_ = 0;
  const bool is_peak_recent = !history_.empty() || to_seconds(sample.key.start_ns) > before;
  hidden_peak_ = is_peak_recent ? peak_above(memory, sample) : HiddenPeak();
  memory_ = memory;
  has_sample_ = true;
  minor_faults_ = sample.minor_faults;
  follow_imports(t, sample);
  follow_buffers(t, sample.buffers);
  max_rss_ = memory.max_rss;
  reading_files_ = sample.major_faults > major_faults_;
  major_faults_ = sample.major_faults;
  history_.push({.t = t,
                 .rss = static_cast<float>(memory.rss()),
                 .own = static_cast<float>(std::max<int64_t>(anon - inherited_, 0)),
                 .cow = static_cast<float>(std::min(copied_, anon)),
                 .shmem = static_cast<float>(memory.shmem),
                 .page_tables = static_cast<float>(memory.page_tables),
                 .threads = static_cast<float>(sample.threads),
                 .open_files = static_cast<float>(sample.open_files.value_or(0)),
                 .filled = static_cast<float>(filled_)});
  if (t >= refit_at_) fit_rss_trend(sample.key.pid);
}

HiddenPeak ProcessTrack::peak_above(const ProcessMemory& size, const ProcessSample& sample) const {
  constexpr int64_t kPage = 4096;
  if (sample.memory.max_rss <= max_rss_) return {};
  const int64_t top = sample.memory.max_rss - std::max(memory_.file, sample.memory.file);
  const int64_t rise = top - memory_.anon - memory_.shmem;
  const int64_t faulted = (sample.minor_faults - minor_faults_) * kPage;
  return {.bytes = static_cast<double>(std::max<int64_t>(top - size.anon - size.shmem, 0)),
          .rise = static_cast<double>(has_sample_ ? std::max<int64_t>(rise, 0) : 0),
          .unexplained = static_cast<double>(2 * faulted >= rise ? 0 : rise - faulted)};
}

// Its earlier size is not known just after a restart, or for a fork that no sample saw. A size of 0
// is known: the kernel's counters lag, and show that just after an exec.
HiddenPeak ProcessTrack::last_peak(const ProcessSample& ended) const {
  const bool is_known = has_sample_ || (history_.empty() && !ended.facts.forked);
  return is_known ? peak_above(memory_, ended) : HiddenPeak();
}

// mimalloc, jemalloc and tcmalloc give free pages back, and in a fork those are inherited pages. So
// a fork has no more of them left than the least memory that it has ever had.
void ProcessTrack::follow_inherited(const ProcessSample& sample) {
  const int64_t anon = sample.memory.anon + sample.memory.swap;
  const int64_t least = std::min(least_anon_.value_or(anon), anon);
  least_anon_ = least;
  // For a fork older than the probes, all that it held at first sight may still be shared.
  const int64_t at_fork = sample.inherited.value_or(history_.empty() ? anon : inherited_);
  inherited_ = sample.facts.forked ? std::min(at_fork, least) : 0;
}

void ProcessTrack::follow_imports(double t, const ProcessSample& sample) {
  // A process that is this old at first sight has most likely done its imports. Only the time for
  // which it has been seen then counts towards the pause that shows their end.
  constexpr double kUsualImportSeconds = 10;
  const double age = t - to_seconds(sample.key.start_ns);
  const int64_t file = sample.memory.file;
  if (history_.empty() && age > kUsualImportSeconds) unseen_seconds_ = age;
  if (history_.empty() || (import_ && static_cast<double>(file - import_->bytes) > kMiB))
    import_ = Mark{t, file};
  if (import_ && (age > kThresholds.longest_import ||
                  t - import_->t > kThresholds.import_pause * (age - unseen_seconds_)))
    import_.reset();
}

void ProcessTrack::follow_buffers(double t, const std::optional<Buffers>& buffers) {
  const Buffers now = buffers.value_or(Buffers{});
  if (const int64_t before = std::exchange(buffer_size_, now.size);
      before != now.size || !first_fill_) {
    // When one of several is found or becomes full, the rate so far is still part of the trend.
    const bool goes_on = now.size > 0 && before > 0;
    const double kept = goes_on ? kThresholds.passing_share * (t - first_fill_->t) : 0;
    first_fill_ = Mark{t - kept, now.resident - static_cast<int64_t>(kept * fill_rate_)};
  } else {
    filled_ += now.resident - last_fill_.bytes;
  }
  fill_rate_ = t > first_fill_->t
                   ? static_cast<double>(now.resident - first_fill_->bytes) / (t - first_fill_->t)
                   : 0;
  if (now.resident != last_fill_.bytes) last_fill_ = {t, now.resident};
  // One that has stood still for long, when it would be full by now, explains no later growth. Its
  // rest may be padding, or another mapping that the kernel has merged with it.
  const double still = t - last_fill_.t;
  if (still > kThresholds.passing_share * (t - first_fill_->t) &&
      still * fill_rate_ > static_cast<double>(now.size - now.resident))
    fill_rate_ = 0;
}

// The trend of all memory is fitted to its newer half. If a buffer that has sped up were given its
// average rate, the difference would pass for a leak.
double ProcessTrack::fill_rate(const ProcessSample& sample) const {
  if (fill_rate_ <= 0 || !first_fill_) return 0;
  const double newer = (1 - kThresholds.oldest_share) * (now().t - first_fill_->t);
  return std::max(fill_rate_, growth_since(now().t - newer, sample).filled / newer);
}

ProcessPoint ProcessTrack::growth_since(double t, const ProcessSample& sample) const {
  ProcessPoint change = now();
  if (to_seconds(sample.key.start_ns) > t) return change;
  // Old points are sparse, so the value at `t` is read off the line between its two neighbours.
  const auto points = history_.points();
  const ProcessPoint& after = since(points, t).front();
  const ProcessPoint& before = &after == points.data() ? after : *(&after - 1);
  const double span = after.t - before.t;
  const auto back = static_cast<float>(span > 0 ? std::clamp((after.t - t) / span, 0.0, 1.0) : 0);
  for (const auto part : {&ProcessPoint::rss, &ProcessPoint::own, &ProcessPoint::cow,
                          &ProcessPoint::shmem, &ProcessPoint::page_tables, &ProcessPoint::threads,
                          &ProcessPoint::open_files, &ProcessPoint::filled}) {
    change.*part -= after.*part + (before.*part - after.*part) * back;
  }
  return change;
}

CountChange ProcessTrack::change_of(float ProcessPoint::*count, double t) const {
  constexpr float kLeastShare = 0.2F;  // of the rise, in each half
  auto points = since(history_.points(), t);
  while (points.size() > 1 && points.front().*count == 0) points = points.subspan(1);
  const float first = points.front().*count;
  const float middle = since(points, (points.front().t + now().t) / 2).front().*count;
  const float last = now().*count;
  return {static_cast<int32_t>(first), static_cast<int32_t>(last),
          last > first && std::min(middle - first, last - middle) >= kLeastShare * (last - first)};
}

double ProcessTrack::still_shared() const {
  return std::max(static_cast<double>(inherited_) - now().cow, 0.0);
}

// Over the later half of what was seen, which leaves start-up behind, and ten minutes at most.
void ProcessTrack::fit_rss_trend(int32_t pid) {
  constexpr size_t kFewest = 5;
  constexpr double kLongestWindow = 600;
  const auto points = history_.points();
  if (points.size() < kFewest) return;
  auto window = since(points, now().t - std::min((now().t - points.front().t) / 2, kLongestWindow));
  if (window.size() < kFewest) window = points.last(kFewest);
  const Curve curve = thin(window, 12, &ProcessPoint::rss);
  rss_trend_ = Trend{robust_line(curve).slope, monotonicity(curve)};
  // A long window hardly moves in one sample. The PID spreads a job's refits over time.
  constexpr double kUsualLeastSeconds = 4;
  const double span = now().t - window.front().t;
  refit_at_ =
      now().t + std::max(span / 10, std::min(span / 2, kUsualLeastSeconds)) * (1 + 0.1 * (pid % 8));
}

}  // namespace oomcast
