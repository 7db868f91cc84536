#include "agent/analysis/judge/advice.h"

#include <algorithm>

#include "agent/analysis/judge/thrashing.h"
#include "agent/analysis/judge/time_limit.h"
#include "agent/base/units.h"
#include "agent/model/advice_kinds.h"

namespace oomcast {
namespace {

using Seen = Evidence::Kind;
using Fix = Remedy::Kind;

// Room above an estimate, for batches in flight and for the job's own code in the page cache.
constexpr double kSafetyMargin = 1.05;
// Growth is carried on to the job's time limit only if that is within this many times its age.
constexpr double kFarthestStretch = 40;
// A healthy job's growth has no cause worth naming if it is under this share of what is in use.
constexpr double kDriftShare = 0.02;

// How much more the workers will copy, if that is all that grows. Pages that are copied fast
// dominate the fit, so it underestimates this.
std::optional<double> copies_left(const Assessment& known) {
  const Findings& found = known.findings;
  if (found.workers.count == 0 || !found.copying ||
      found.growth.workers + found.growth.main >= 0.2 * found.growth.cow)
    return std::nullopt;
  return std::min(found.workers.still_shared, 1.4 * found.copies_to_come.value_or(INFINITY));
}

// What a holder of fixed capacity has yet to take, in all processes that fill one.
std::optional<double> room_left_in(const Holder& holder) {
  const auto capacity = static_cast<double>(holder.objects.capacity);
  if (capacity <= 0 || !holder.bytes) return std::nullopt;
  const double items = std::max(static_cast<double>(holder.items), 1.0);
  const double size =
      holder.objects.keeping == Keeping::array ? capacity : *holder.bytes * capacity / items;
  return holder.processes * std::max(size - *holder.bytes, 0.0);
}

// How much higher the peaks will get; empty if the growth has no known end.
std::optional<double> growth_to_come(const Assessment& known) {
  const Findings& found = known.findings;
  if (found.cause == Cause::cow) return copies_left(known);
  if (found.cause == Cause::buffer_filling)
    return static_cast<double>(found.buffers.size - found.buffers.resident);
  if (!found.heap.holders.empty() && found.heap.holders.front().share.value_or(1) > 0.5) {
    if (const auto room = room_left_in(found.heap.holders.front())) return room;
  }
  const double top = std::max(found.now.used, known.projection.top);
  if (!found.held_back && known.forecast.plateau > top)
    return known.forecast.plateau.value_or(0) - top;
  return std::nullopt;
}

class Adviser {
 public:
  Adviser(const Assessment& known, std::optional<JobVerdict> verdict, double job_peak)
      : known_(known), verdict_(verdict), job_peak_(job_peak) {}

  Diagnosis advise() && {
    const bool of_held_memory = found_.cause == Cause::cow || found_.cause == Cause::page_cache ||
                                found_.cause == Cause::buffer_filling;
    if (verdict_ != JobVerdict::healthy || of_held_memory ||
        found_.net_growth() >= kDriftShare * now_.used) {
      out_ = {.cause = found_.cause,
              .culprit = verdict_ == JobVerdict::healthy ? std::nullopt : found_.culprit,
              .window_seconds = found_.window_seconds,
              .growth = found_.growth,
              .top_growers = found_.top_growers,
              .blame = found_.blame};
    }
    const bool explains = out_.cause != Cause::none && out_.cause != Cause::page_cache;
    if (known_.thrashing && !(killed() && found_.grew)) stuck();
    note_cause();
    if (is_short_of_clean_pages(sample_)) {
      note({Seen::unwritten, static_cast<double>(sample_.dirty), now_.capacity, now_.used});
      suggest({Fix::sync_writes});
    } else if (forecast_.until_job_ends && explains && !killed()) {
      suggest({.kind = Fix::fits_until_end, .period = forecast_.job_seconds_left});
    } else if (explains && needs_a_change()) {
      size_limit();
      suggest_for_cause();
      suggest_limit();
    } else if (killed()) {
      suggest({Fix::find_allocation});
    } else if (!forecast_.alarm) {
      const bool ends = known_.projection.growing && forecast_.plateau;
      if (explains && ends && (verdict_ || out_.cause == Cause::buffer_filling)) size_limit();
      suggest(
          {fits() ? Fix::none_needed : Fix::too_early, ends ? forecast_.plateau.value_or(0) : 0});
    }
    if (explains) note_lines_and_killer();
    return std::move(out_);
  }

 private:
  void note(Evidence evidence) { out_.evidence.push_back(std::move(evidence)); }

  void suggest(Remedy remedy) {
    remedy.uses = found_.uses;
    out_.remedies.push_back(std::move(remedy));
  }

  [[nodiscard]] bool killed() const { return verdict_ == JobVerdict::killed; }
  [[nodiscard]] bool fits() const { return forecast_.outlook == Outlook::fits && !forecast_.alarm; }
  [[nodiscard]] bool has_stopped() const {
    return !forecast_.kill && !forecast_.alarm && forecast_.shape == Shape::flat;
  }

  // Copies are worth saving even when they have stopped, unless the job fits.
  [[nodiscard]] bool needs_a_change() const {
    if (verdict_ && !killed()) return verdict_ == JobVerdict::growing;
    if (out_.cause == Cause::buffer_filling) return forecast_.kill || forecast_.alarm;
    if (out_.cause == Cause::unknown) return found_.grew;
    if (killed() && found_.window_seconds < kShortestGrowthSeconds && !forecast_.alarm)
      return false;
    return !fits() && (out_.cause == Cause::cow || !has_stopped());
  }

  void stuck() {
    if (sample_.high > 0 && sample_.unreclaimable() >= sample_.high) {
      note({.kind = Seen::throttled, .limit = static_cast<double>(sample_.high)});
    } else if (sample_.kill_disabled) {
      note({Seen::frozen});
    } else {
      note({Seen::thrashing, static_cast<double>(sample_.unreclaimable()),
            static_cast<double>(sample_.limit)});
    }
    if (!killed()) suggest({Fix::raise_limit});
  }

  // ---- The evidence

  void note_cause() {
    const Cause cause = out_.cause;
    const ShmemSurvey survey = sample_.survey.value_or(ShmemSurvey{});
    if (cause == Cause::page_cache && !is_short_of_clean_pages(sample_))
      note({Seen::page_cache, static_cast<double>(sample_.page_cache), now_.capacity, now_.used});
    if (cause == Cause::none) {
      note({forecast_.shape == Shape::startup ? Seen::starting : Seen::no_growth, now_.used,
            now_.capacity});
    }
    if (cause == Cause::none || cause == Cause::page_cache) return;
    if (cause == Cause::process_count) note_count(Seen::more_children, found_.children);
    if (cause == Cause::cow && !found_.grew) {
      note({Seen::copies_held, now_.parts.cow});
    } else if (cause != Cause::unknown || (found_.grew && found_.gross_growth() > 0)) {
      note({.kind = Seen::growth, .bytes = found_.growth_of_cause, .total = found_.gross_growth()});
    }
    note_shape();
    if (cause == Cause::cow && workers_.estimated) note({Seen::copies_estimated});
    if (cause == Cause::thread_count) note_count(Seen::more_threads, found_.threads);
    if (cause == Cause::tmpfs_files)
      note({.kind = Seen::unmapped_files, .bytes = scaled(survey.files), .text = survey.folder});
    if (cause == Cause::pinned_memory)
      note({survey.gpu ? Seen::pinned : Seen::maybe_pinned, scaled(survey.pinned)});
    if (cause == Cause::kernel_memory)
      note({.kind = Seen::page_tables, .bytes = found_.page_tables, .total = now_.parts.kernel});
    if (cause == Cause::buffer_filling) {
      note({.kind = Seen::buffer,
            .bytes = static_cast<double>(found_.buffers.resident),
            .total = static_cast<double>(found_.buffers.size)});
    }
  }

  bool note_count(Seen kind, const std::optional<CountChange>& change) {
    if (change) note({.kind = kind, .count_before = change->before, .count = change->now});
    return change.has_value();
  }

  void note_shape() {
    if (forecast_.swing) {
      const Seen cycle = forecast_.shape == Shape::staircase ? Seen::steps
                         : forecast_.shape == Shape::spikes  ? Seen::spikes
                                                             : Seen::sawtooth;
      note({.kind = cycle, .bytes = cycle_size(), .period = forecast_.period});
    }
    if (found_.held_back) return;
    if (has_stopped() && !killed()) {
      note({Seen::level, now_.used, now_.capacity});
    } else if (const auto& plateau = forecast_.plateau) {
      note({forecast_.swing ? Seen::steady_peak : Seen::plateau, *plateau, now_.capacity});
    }
  }

  // A capture can miss the growth, so its leading line must hold memory of the cause's kind.
  void note_lines_and_killer() {
    const Cause cause = out_.cause;
    const bool is_shared = cause == Cause::shared_memory || cause == Cause::tmpfs_files ||
                           cause == Cause::pinned_memory;
    const auto kind = cause == Cause::cow ? &StackBytes::copied
                      : is_shared         ? &StackBytes::shared
                                          : &StackBytes::fresh;
    const BlamedLine* top = found_.blame ? found_.blame->leading_line() : nullptr;
    if (top != nullptr && top->has_frame() && cause != Cause::kernel_memory &&
        2 * top->held.*kind >= top->held.total() &&
        (top->uses_holder || static_cast<double>(top->held.total()) >= 4 * kMiB))
      note({Seen::python_line});
    if (sample_.sums_rss) note({Seen::summed_rss, now_.used});
    if (sample_.killer_margin > 0 && forecast_.kill) {
      note({.kind = Seen::early_killer,
            .bytes = now_.capacity,
            .limit = static_cast<double>(sample_.limit + sample_.swap_limit),
            .text = std::string(name_of(sample_.killer))});
    }
  }

  // A figure of the last survey, as its share of the shared memory that there is now.
  [[nodiscard]] double scaled(int64_t surveyed) const {
    const double total = now_.shmem_kinds.total;
    return total > 0 ? static_cast<double>(surveyed) * now_.parts.shmem / total : 0;
  }

  [[nodiscard]] std::optional<double> step_period() const {
    return forecast_.shape == Shape::staircase ? forecast_.period : std::nullopt;
  }

  // Samples miss a part of each step's edge, but regular steps add up to the growth.
  [[nodiscard]] double cycle_size() const {
    const auto period = step_period();
    return period ? forecast_.bytes_per_second * *period : forecast_.swing.value_or(0);
  }

  // ---- The limit to ask for

  void size_limit() {
    if (!sample_.is().memory || out_.cause == Cause::neighbour) return;
    const auto to_come = growth_to_come(known_);
    const double left = forecast_.job_seconds_left.value_or(INFINITY);
    if (!to_come && !(forecast_.kill && sample_.is().requested &&
                      left < kFarthestStretch * (now_.t - known_.projection.growing_since)))
      return;
    const double use =
        to_come ? peak_ + *to_come : use_at_time_limit(kSafetyMargin * left, known_.projection);
    // A killer that acts early leaves only a part of the limit.
    const auto whole = static_cast<double>(sample_.limit + sample_.swap_limit);
    const double limit =
        std::max(round_up_bytes(use * kSafetyMargin * whole / std::max(now_.capacity, 1.0)),
                 limit_for_peak(std::max(job_peak_, peak_)));
    // If the known end fits and a kill is foreseen all the same, something else grows too.
    if (forecast_.kill && limit <= static_cast<double>(sample_.limit)) return;
    out_.over_node = known_.node_bytes > 0 && limit > known_.node_bytes;
    if (!out_.over_node) (to_come ? out_.limit_needed : out_.limit_until_end) = limit;
  }

  void suggest_limit() {
    if (out_.over_node) suggest({Fix::over_node, known_.node_bytes});
    if (out_.limit_needed) suggest({Fix::ask_for, *out_.limit_needed});
    if (out_.limit_until_end) {
      suggest({.kind = Fix::last_until_end,
               .bytes = *out_.limit_until_end,
               .period = forecast_.job_seconds_left});
    }
  }

  // For each rank. A worker ends up costing `each`, on top of everything that is not a worker and
  // of a `transient` need, such as the pickled dataset on its way to a new worker.
  [[nodiscard]] int32_t workers_that_fit(double each, double transient = 0) const {
    const double room = now_.capacity / kSafetyMargin - (peak_ - workers_.held + transient);
    return static_cast<int32_t>(std::clamp(room / std::max(each * workers_.ranks, 1.0), 0.0, 1e6));
  }

  // ---- The remedies

  void suggest_for_cause() {
    const ShmemSurvey survey = sample_.survey.value_or(ShmemSurvey{});
    if (out_.cause != Cause::cow || forecast_.kill || killed()) note_holders();
    switch (out_.cause) {
      case Cause::none:
      case Cause::page_cache:
        return;
      case Cause::cow:
        return avoid_copies();
      case Cause::worker_growth:
        if (workers_.one_startup && found_.children.rise() > 1) return share_dataset();
        [[fallthrough]];
      case Cause::main_growth:
      case Cause::helper_growth:
      case Cause::shared_memory:
        return release_memory();
      case Cause::thread_count:
        return suggest({.kind = Fix::end_threads, .period = step_period()});
      case Cause::tmpfs_files:
        return suggest({.kind = Fix::delete_files, .text = survey.folder});
      case Cause::pinned_memory:
        if (first_has_own_remedy(out_.holders)) return suggest({Fix::release_holder});
        return suggest({survey.gpu ? Fix::release_pinned : Fix::release_mappings});
      case Cause::process_count:
        return suggest({.kind = found_.new_children_load ? Fix::reuse_loader : Fix::end_children,
                        .period = step_period()});
      case Cause::kernel_memory:
        if (found_.page_tables > found_.growth.kernel / 2) return suggest({Fix::avoid_sparse_mmap});
        return suggest({note_open_files() ? Fix::close_files : Fix::inspect_kernel_memory});
      case Cause::neighbour:
        return restrain_neighbour();
      case Cause::unknown:
        return look_elsewhere();
      case Cause::buffer_filling:
        return suggest({Fix::shrink_buffer});
    }
  }

  bool note_open_files() { return note_count(Seen::more_open_files, found_.open_files); }

  void note_holders() {
    const HeapFindings& heap = found_.heap;
    out_.holders = heap.holders;
    if (heap.holders.empty()) {
      if (!heap.problem.empty()) note({.kind = Seen::heap_unread, .text = heap.problem});
      return;
    }
    note({Seen::holder});
    if (heap.holders.front().objects.keeping == Keeping::garbage && !heap.gc_enabled)
      note({Seen::heap_gc_disabled});
  }

  void avoid_copies() {
    suggest({Fix::avoid_copies});
    const auto to_come = copies_left(known_);
    if (!to_come || !workers_.counted_whole || (!out_.limit_needed && !out_.over_node)) return;
    const auto& fitted = found_.copies_to_come;
    out_.workers_that_fit = workers_that_fit((workers_.held + *to_come) / workers_.count);
    suggest({fitted ? Fix::workers_settle_near : Fix::workers_settle_below,
             (workers_.held + fitted.value_or(*to_come)) / workers_.count, workers_.ranks > 1});
  }

  void share_dataset() {
    note({.kind = Seen::spawned_workers, .bytes = workers_.typical_own, .count = workers_.count});
    out_.workers_that_fit = workers_that_fit(workers_.typical_own, workers_.typical_own);
    suggest({.kind = Fix::share_dataset, .per_rank = workers_.ranks > 1});
  }

  // Whether the garbage collector is on in all the growing processes, if that is known.
  [[nodiscard]] std::optional<bool> collects_garbage() const {
    if (found_.heap.unowned && !found_.heap.gc_enabled) return false;
    const bool in_workers = out_.cause == Cause::worker_growth;
    if (!found_.blame || (!in_workers && out_.cause != Cause::main_growth)) return std::nullopt;
    std::optional<bool> enabled;
    for (const Collector& collector : found_.blame->collectors) {
      if (collector.in_worker == in_workers) enabled = enabled.value_or(true) && collector.enabled;
    }
    return enabled;
  }

  // What is known of the holder comes first, then what the curve and the counts suggest, and
  // guesses only for want of the first.
  void release_memory() {
    const bool shared = out_.cause == Cause::shared_memory;
    const auto unowned = shared ? std::nullopt : found_.heap.unowned;
    const auto collects = collects_garbage();
    std::optional<Fix> known;
    if (!out_.holders.empty()) {
      known = Fix::release_holder;
    } else if (collects == false) {
      known = Fix::enable_gc;
    } else if (unowned) {
      out_.unowned = unowned;
      note({Seen::no_holder});
      known = Fix::find_native;
    }
    if (collects == false) note({Seen::gc_disabled});
    if (known) suggest({*known});
    const bool own_holder = !out_.holders.empty() && out_.holders.front().objects.own;
    out_.guessed = out_.holders.empty() ? known != Fix::enable_gc : out_.holders.front().is_vague();
    // A library's own remedy leaves nothing for the curve to suggest.
    if (!out_.guessed && !out_.holders.empty() && out_.holders.front().native) return;
    shared ? release_shared(own_holder) : suggest_from_pattern(own_holder);
    if (known) return;
    if (out_.cause != Cause::worker_growth || !found_.uses.loader || found_.open_files)
      return suggest({Fix::find_holder});
    const bool steps = forecast_.shape == Shape::staircase;
    suggest({steps ? Fix::try_smaller_blocks : Fix::try_bounded_cache});
    suggest({steps ? Fix::try_bounded_cache : Fix::try_smaller_blocks});
    if (!collects) suggest({Fix::try_enabling_gc});
  }

  // Each shared tensor keeps a descriptor, so open files add nothing to what is known of batches.
  void release_shared(bool own_holder) {
    if (!found_.uses.loader || !found_.shmem_is_tensors) {
      note_open_files();
      suggest({Fix::release_shared});
    } else if (!own_holder) {
      suggest({Fix::release_batches});
    }
    if (!sample_.is().memory) suggest({Fix::enlarge_shm});
  }

  void suggest_from_pattern(bool own_holder) {
    if (out_.cause == Cause::helper_growth && !own_holder) suggest({Fix::restart_helper});
    if (note_open_files()) suggest({Fix::close_files});
    // Shrinking a small spike would hardly put the kill off.
    const bool spikes = forecast_.shape == Shape::spikes && forecast_.swing > 0.05 * now_.capacity;
    if (!spikes && (!step_period() || !forecast_.swing)) return;
    suggest({.kind = spikes ? Fix::shrink_spike : Fix::find_step,
             .bytes = cycle_size(),
             .period = forecast_.period});
  }

  void restrain_neighbour() {
    const auto& limit = found_.culprit_limit;
    if (limit && !found_.shares_culprit_limit)
      return suggest({Fix::lower_neighbour_limit, static_cast<double>(limit->bytes)});
    suggest({limit || sample_.is().requested ? Fix::move_neighbour : Fix::limit_neighbour});
  }

  void look_elsewhere() {
    if (const auto files = static_cast<double>(sample_.locked);
        sample_.kind == DomainKind::job && files > std::max(found_.growth.other / 2, 0.0)) {
      note({Seen::counted_files, files});
      return suggest({Fix::drop_file_pages});
    }
    const auto unitemised = static_cast<double>(sample_.unitemised);
    if (unitemised > std::max(found_.growth.other / 2, 0.0)) {
      note({Seen::unitemised, unitemised});
      return suggest({Fix::inspect_huge_pages});
    }
    if (workers_.still_shared > 0 && workers_.copied == 0) suggest({Fix::suspect_copies});
    suggest({Fix::find_unwatched});
    out_.guessed = true;
  }

  const Assessment& known_;
  std::optional<JobVerdict> verdict_;
  double job_peak_;
  const DomainSample& sample_ = known_.sample;
  const Forecast& forecast_ = known_.forecast;
  const Findings& found_ = known_.findings;
  const DomainPoint& now_ = found_.now;
  const WorkerTotals& workers_ = found_.workers;
  double peak_ = std::max(now_.used, known_.projection.top);
  Diagnosis out_;
};

}  // namespace

double limit_for_peak(double peak) {
  constexpr double kMargin = 1.15;
  constexpr double kLeastRoom = 16 * kMiB;
  return round_up_bytes(std::max(peak * kMargin, peak + kLeastRoom));
}

bool grows_without_end(const Assessment& known) {
  const Findings& found = known.findings;
  const bool can_go_on = found.cause != Cause::cow && found.cause != Cause::neighbour &&
                         found.cause != Cause::page_cache &&
                         !(found.workers.one_startup && found.children.rise() > 1);
  return found.grew && found.window_seconds >= kShortestGrowthSeconds && !growth_to_come(known) &&
         known.forecast.shape != Shape::saturating && can_go_on;
}

DomainState conclude(const Assessment& known, std::optional<JobVerdict> verdict, double job_peak) {
  DomainState state{.sample = known.sample,
                    .workloads = known.workloads,
                    .forecast = known.forecast,
                    .diagnosis = Adviser(known, verdict, job_peak).advise(),
                    .thrashing = known.thrashing,
                    .high = known.high,
                    .job_began = known.job_began};
  // A kill disproves an all-clear.
  if (verdict == JobVerdict::killed && known.forecast.outlook == Outlook::fits)
    state.forecast = {.victim = known.forecast.victim};
  return state;
}

}  // namespace oomcast
