#include "agent/analysis/judge/advice.h"

#include <algorithm>

#include "agent/analysis/judge/thrashing.h"
#include "agent/analysis/judge/time_limit.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

using Seen = Evidence::Kind;
using Fix = Remedy::Kind;

// Room for batches in flight and for the job's own code in the page cache.
constexpr double kSafetyMargin = 1.05;

const Member* find_culprit(const DomainProcesses& occupants, const Diagnosis& diagnosis) {
  if (!diagnosis.culprit) return nullptr;
  for (const auto* group : {&occupants.members, &occupants.neighbours}) {
    for (const Member& member : *group) {
      if (member.state->sample.key.pid == diagnosis.culprit->pid) return &member;
    }
  }
  return nullptr;
}

// What the culprit's job uses. Without a culprit, every job in the domain counts.
Remedy job_traits(const AdviceInput& input, const Member* culprit) {
  const bool one_job = input.diagnosed.domain.workloads.size() == 1;
  Remedy traits{.loader = one_job && input.had_loader};
  for (const Member& member : input.diagnosed.occupants.members) {
    if (!one_job && culprit != nullptr &&
        member.state->identity.workload != culprit->state->identity.workload)
      continue;
    const ProcessFacts& facts = member.state->sample.facts;
    traits.loader = traits.loader || is_loader_worker(member);
    traits.torch = traits.torch || facts.torch;
    if (culprit == nullptr || culprit == &member)
      traits.python = traits.python || facts.has_framework() || facts.command != Command::other;
  }
  return traits;
}

class Adviser {
 public:
  Adviser(const AdviceInput& input, Diagnosis& diagnosis)
      : input_(input.diagnosed),
        attribution_(input.attribution),
        window_(input.window),
        workers_(input_.occupants),
        culprit_(find_culprit(input_.occupants, diagnosis)),
        traits_(job_traits(input, culprit_)),
        out_(diagnosis) {}

  void advise() {
    if (input_.domain.thrashing) stuck();
    advise_on_cause();
    if (is_short_of_clean_pages(sample_)) unwritten();
    if (out_.cause == Cause::none || out_.cause == Cause::page_cache) return;
    if (sample_.sums_rss) note({Seen::summed_rss, now_.used});
    if (sample_.killer_margin > 0 && forecast_.kill) {
      note({.kind = Seen::early_killer,
            .bytes = now_.capacity,
            .limit = static_cast<double>(sample_.limit + sample_.swap_limit),
            .text = std::string(name_of(sample_.killer))});
    }
    if (forecast_.job_seconds_left) advise_on_time_limit(*forecast_.job_seconds_left);
  }

 private:
  // A limit can be asked for only where it is the job's own.
  void advise_on_time_limit(double left) {
    const bool is_limit = sample_.kind == DomainKind::cgroup || sample_.kind == DomainKind::job;
    if (forecast_.until_job_ends) {
      out_.remedies = {{.kind = Fix::fits_until_end, .period = left}};
    } else if (forecast_.kill && is_limit && !out_.limit_needed && out_.cause != Cause::neighbour) {
      out_.limit_until_end = limit_for(use_at_time_limit(kSafetyMargin * left, input_.projection));
      suggest({.kind = Fix::last_until_end, .bytes = *out_.limit_until_end, .period = left});
    }
  }

  // The limit under which the killer leaves room for this much.
  [[nodiscard]] double limit_for(double use) const {
    const auto whole = static_cast<double>(sample_.limit + sample_.swap_limit);
    return round_up_bytes(use * kSafetyMargin * whole / std::max(now_.capacity, 1.0));
  }

  void advise_on_cause() {
    switch (out_.cause) {
      case Cause::none:
        note({forecast_.shape == Shape::startup ? Seen::starting : Seen::no_growth, now_.used,
              now_.capacity});
        return suggest_nothing();
      case Cause::cow:
        return cow();
      case Cause::worker_growth:
        return worker_growth();
      case Cause::main_growth:
      case Cause::helper_growth:
        return own_growth();
      case Cause::thread_count:
        return thread_count();
      case Cause::shared_memory:
        return shared_memory();
      case Cause::tmpfs_files:
        return tmpfs_files();
      case Cause::pinned_memory:
        return pinned_memory();
      case Cause::process_count:
        return process_count();
      case Cause::kernel_memory:
        return kernel_memory();
      case Cause::page_cache:
        note({Seen::page_cache, static_cast<double>(sample_.page_cache), now_.capacity, now_.used});
        return suggest_nothing();
      case Cause::neighbour:
        return neighbour();
      case Cause::unknown:
        return unknown();
      case Cause::buffer_filling:
        return buffer_filling();
    }
  }

  void note(Evidence evidence) { out_.evidence.push_back(std::move(evidence)); }

  void suggest(Remedy remedy) {
    remedy.python = traits_.python;
    remedy.torch = traits_.torch;
    remedy.loader = traits_.loader;
    out_.remedies.push_back(std::move(remedy));
  }

  void suggest_nothing() { suggest({fits() ? Fix::none_needed : Fix::too_early}); }

  [[nodiscard]] bool fits() const { return forecast_.outlook == Outlook::fits && !forecast_.alarm; }
  [[nodiscard]] bool has_stopped() const {
    return !forecast_.kill && !forecast_.alarm && forecast_.shape == Shape::flat;
  }
  [[nodiscard]] bool needs_nothing() const { return fits() || has_stopped(); }

  void note_growth() {
    double total = 0;
    for (const auto& [name, part] : kPartNames) total += std::max(out_.growth.*part, 0.0);
    note({.kind = Seen::growth, .bytes = attribution_.bytes_of(out_.cause), .total = total});
    note_shape();
  }

  // Samples miss a part of each step's edge, but regular steps add up to the growth.
  [[nodiscard]] double cycle_size() const {
    const auto period = step_period();
    return period ? forecast_.bytes_per_second * *period : forecast_.swing.value_or(0);
  }

  void note_shape() {
    if (forecast_.swing) {
      const Seen cycle = forecast_.shape == Shape::staircase ? Seen::steps
                         : forecast_.shape == Shape::spikes  ? Seen::spikes
                                                             : Seen::sawtooth;
      note({.kind = cycle, .bytes = cycle_size(), .period = forecast_.period});
    }
    if (has_stopped()) {
      note({Seen::level, now_.used, now_.capacity});
    } else if (const auto& plateau = forecast_.plateau) {
      note({forecast_.swing ? Seen::steady_peak : Seen::plateau, *plateau, now_.capacity});
    }
  }

  // For each rank. A worker ends up costing `each`, on top of everything that is not a worker and
  // of a `transient` need, such as the pickled dataset on its way to a new worker.
  [[nodiscard]] int32_t workers_that_fit(double each, double transient = 0) const {
    const double room = now_.capacity / kSafetyMargin - (peak_ - workers_.held + transient);
    return static_cast<int32_t>(std::clamp(room / std::max(each * workers_.ranks, 1.0), 0.0, 1e6));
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
    suggest({Fix::raise_limit});
  }

  void cow() {
    if (input_.growth_since) {
      note_growth();
    } else {
      note({Seen::copies_held, now_.parts.cow});
      note_shape();
    }
    if (workers_.estimated) note({Seen::copies_estimated});
    if (fits()) return suggest({Fix::none_needed});
    suggest({Fix::avoid_copies});
    const bool only_cow = out_.growth.workers + out_.growth.main < 0.2 * out_.growth.cow;
    // Workers that come and go beside the oldest ones, as for validation, count as a peak.
    if (now_.generation > 0)
      workers_ = WorkerTotals(input_.occupants, (now_.generation + now_.t) / 2);
    if (workers_.count == 0 || !input_.projection.copying || !only_cow) return;
    // Pages that are copied fast dominate the fit, so it underestimates what is left to copy.
    const auto& fitted = input_.projection.copies_to_come;
    double to_come = workers_.still_shared;
    if (fitted) to_come = std::min(to_come, 1.4 * *fitted);
    const double each = (workers_.held + to_come) / workers_.count;
    out_.limit_needed = limit_for(peak_ + to_come);
    if (!workers_.counted_whole) return suggest({Fix::ask_for, *out_.limit_needed});
    out_.workers_that_fit = workers_that_fit(each);
    suggest({fitted ? Fix::workers_settle_near : Fix::workers_settle_below,
             fitted ? (workers_.held + *fitted) / workers_.count : each, workers_.ranks > 1});
  }

  void worker_growth() {
    note_growth();
    if (needs_nothing()) return suggest_nothing();
    if (workers_.one_startup && now_.children > window_.front().children + 1) {
      note({.kind = Seen::spawned_workers, .bytes = workers_.typical_own, .count = workers_.count});
      out_.workers_that_fit = workers_that_fit(workers_.typical_own, workers_.typical_own);
      return suggest({.kind = Fix::share_dataset, .per_rank = workers_.ranks > 1});
    }
    suggest_from_pattern();
    const bool files = std::ranges::count(out_.remedies, Fix::close_files, &Remedy::kind) > 0;
    if (!traits_.loader || files) return suggest({Fix::find_holder});
    std::array guesses{Fix::try_bounded_cache, Fix::try_smaller_blocks, Fix::try_enabling_gc};
    if (forecast_.shape == Shape::staircase) std::swap(guesses[0], guesses[1]);
    for (const Fix guess : guesses) suggest({guess});
  }

  // Notes the culprit's open files, if they pile up.
  bool note_open_files() {
    constexpr int32_t kFewest = 16;
    if (culprit_ == nullptr) return false;
    const CountChange files =
        culprit_->track->change_of(&ProcessPoint::open_files, window_.front().t);
    if (!files.steady || files.rise() < kFewest) return false;
    note({.kind = Seen::more_open_files, .count_before = files.before, .count = files.now});
    return true;
  }

  [[nodiscard]] std::optional<double> step_period() const {
    return forecast_.shape == Shape::staircase ? forecast_.period : std::nullopt;
  }

  // What the curve and the counts say about where to look.
  void suggest_from_pattern() {
    if (note_open_files()) suggest({Fix::close_files});
    if (!forecast_.swing) return;
    // Shrinking a small spike would hardly put the kill off.
    const bool spikes = forecast_.shape == Shape::spikes && *forecast_.swing > 0.05 * now_.capacity;
    if (!spikes && !step_period()) return;
    suggest({.kind = spikes ? Fix::shrink_spike : Fix::find_step,
             .bytes = cycle_size(),
             .period = forecast_.period});
  }

  void own_growth() {
    note_growth();
    if (needs_nothing()) return suggest_nothing();
    if (out_.cause == Cause::helper_growth) suggest({Fix::restart_helper});
    suggest_from_pattern();
    suggest({Fix::find_holder});
  }

  void thread_count() {
    const auto threads =
        culprit_ != nullptr ? attribution_.piled_up_threads(*culprit_) : std::nullopt;
    note_growth();
    if (threads)
      note({.kind = Seen::more_threads, .count_before = threads->before, .count = threads->now});
    if (needs_nothing()) return suggest_nothing();
    suggest({.kind = Fix::end_threads, .period = step_period()});
  }

  void process_count() {
    note({.kind = Seen::more_children,
          .count_before = window_.front().children,
          .count = now_.children});
    note_growth();
    if (needs_nothing()) return suggest_nothing();
    int32_t lead = 0;  // of DataLoader workers over the other new children
    for (const Member& member : input_.occupants.members) {
      if (!member.is_main && to_seconds(member.state->sample.key.start_ns) > window_.front().t)
        lead += is_loader_worker(member) ? 1 : -1;
    }
    suggest({.kind = lead > 0 ? Fix::reuse_loader : Fix::end_children, .period = step_period()});
  }

  void shared_memory() {
    note_growth();
    if (needs_nothing()) return suggest_nothing();
    // Each shared tensor keeps a descriptor, so open files add nothing to what is known of batches.
    if (traits_.loader && attribution_.shmem_is_tensors()) {
      suggest({Fix::release_batches});
    } else {
      note_open_files();
      suggest({Fix::release_shared});
    }
    if (sample_.kind == DomainKind::shm) suggest({Fix::enlarge_shm});
    suggest({Fix::find_holder});
  }

  void tmpfs_files() {
    const ShmemSurvey survey = sample_.survey.value_or(ShmemSurvey{});
    note_growth();
    note({.kind = Seen::unmapped_files, .bytes = scaled(survey.files), .text = survey.folder});
    if (needs_nothing()) return suggest_nothing();
    suggest({.kind = Fix::delete_files, .text = survey.folder});
  }

  void pinned_memory() {
    const ShmemSurvey survey = sample_.survey.value_or(ShmemSurvey{});
    note_growth();
    note({survey.gpu ? Seen::pinned : Seen::maybe_pinned, scaled(survey.pinned)});
    if (needs_nothing()) return suggest_nothing();
    suggest({survey.gpu ? Fix::release_pinned : Fix::release_mappings});
  }

  // A figure of the last survey, as its share of the shared memory that there is now.
  [[nodiscard]] double scaled(int64_t surveyed) const {
    const double total = now_.shmem_kinds.total;
    return total > 0 ? static_cast<double>(surveyed) * now_.parts.shmem / total : 0;
  }

  void neighbour() {
    note_growth();
    if (needs_nothing()) return suggest_nothing();
    const auto limit = culprit_ != nullptr ? culprit_->state->sample.limit : std::nullopt;
    const auto is_under_it = [&](const Member& member) {
      return is_within(member.state->sample.cgroup, limit->cgroup);
    };
    if (limit && std::ranges::none_of(input_.occupants.members, is_under_it))
      return suggest({Fix::lower_neighbour_limit, static_cast<double>(limit->bytes)});
    suggest(
        {limit || sample_.kind == DomainKind::cgroup ? Fix::move_neighbour : Fix::limit_neighbour});
  }

  void buffer_filling() {
    note_growth();
    Evidence filled{Seen::buffer};
    for (const Member& member : input_.occupants.members) {
      const Buffers buffers = member.state->sample.buffers.value_or(Buffers{});
      filled.bytes += static_cast<double>(buffers.resident);
      filled.total += static_cast<double>(buffers.size);
    }
    note(filled);
    const double needed = limit_for(peak_ + filled.total - filled.bytes);
    out_.limit_needed = needed;
    forecast_.kill ? suggest({Fix::shrink_buffer, needed}) : suggest_nothing();
  }

  void kernel_memory() {
    note_growth();
    double tables = 0;
    for (const Member& member : input_.occupants.members) tables += member.track->now().page_tables;
    note({.kind = Seen::page_tables, .bytes = tables, .total = now_.parts.kernel});
    if (needs_nothing()) return suggest_nothing();
    if (tables > out_.growth.kernel / 2) return suggest({Fix::avoid_sparse_mmap});
    suggest({note_open_files() ? Fix::close_files : Fix::inspect_kernel_memory});
  }

  // This replaces what was said of page cache that the kernel can take back at once.
  void unwritten() {
    std::erase_if(out_.evidence, [](auto& seen) { return seen.kind == Seen::page_cache; });
    std::erase_if(out_.remedies, [](auto& remedy) { return remedy.kind == Fix::too_early; });
    note({Seen::unwritten, static_cast<double>(sample_.dirty), now_.capacity, now_.used});
    suggest({Fix::sync_writes});
  }

  void unknown() {
    if (!input_.growth_since) return;
    note_growth();
    if (static_cast<double>(sample_.unitemised) > out_.growth.other / 2 && sample_.unitemised > 0) {
      note({Seen::unitemised, static_cast<double>(sample_.unitemised)});
      return suggest({Fix::inspect_huge_pages});
    }
    if (workers_.still_shared > 0 && workers_.copied == 0) suggest({Fix::suspect_copies});
    suggest({Fix::find_unwatched});
  }

  const DiagnosisInput& input_;
  const Attribution& attribution_;
  const DomainSample& sample_ = input_.domain.sample;
  const Forecast& forecast_ = input_.domain.forecast;
  DomainPoints window_;
  const DomainPoint& now_ = window_.back();
  double peak_ = std::max(now_.used, input_.projection.top);
  WorkerTotals workers_;
  const Member* culprit_;
  Remedy traits_;
  Diagnosis& out_;
};

}  // namespace

void advise(const AdviceInput& input, Diagnosis& diagnosis) {
  Adviser(input, diagnosis).advise();
}

void advise_from_stacks(const Blame& blame, Diagnosis& diagnosis) {
  if (diagnosis.cause == Cause::none || diagnosis.cause == Cause::page_cache) return;
  // A capture can miss the growth, so its leading line must hold memory of the cause's kind.
  const bool is_shared = diagnosis.cause == Cause::shared_memory ||
                         diagnosis.cause == Cause::tmpfs_files ||
                         diagnosis.cause == Cause::pinned_memory;
  const auto kind = diagnosis.cause == Cause::cow ? &StackBytes::copied
                    : is_shared                   ? &StackBytes::shared
                                                  : &StackBytes::fresh;
  const BlamedLine* top = blame.leading_line();
  if (top != nullptr && top->has_frame() && diagnosis.cause != Cause::kernel_memory &&
      2 * top->held.*kind >= top->held.total() &&
      (top->uses_holder || static_cast<double>(top->held.total()) >= 4 * kMiB)) {
    diagnosis.evidence.push_back({Seen::python_line});
  }

  const bool in_workers = diagnosis.cause == Cause::worker_growth;
  if (!in_workers && diagnosis.cause != Cause::main_growth) return;
  std::vector<Remedy>& remedies = diagnosis.remedies;
  const auto grows = [&](const Collector& c) { return c.in_worker == in_workers; };
  if (std::ranges::any_of(blame.collectors, [&](auto& c) { return grows(c) && !c.enabled; })) {
    diagnosis.evidence.push_back({Seen::gc_disabled});
    if (std::erase_if(remedies, [](auto& remedy) { return remedy.is_guess(); }) > 0)
      remedies.push_back({Fix::enable_gc});
  } else if (std::ranges::any_of(blame.collectors, grows)) {
    std::erase_if(remedies, [](auto& remedy) { return remedy.kind == Fix::try_enabling_gc; });
  }
}

}  // namespace oomcast
