#include <fmt/core.h>

#include <algorithm>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/model/advice_kinds.h"
#include "exporters/text/advice.h"
#include "exporters/text/blame.h"
#include "exporters/text/holders.h"
#include "exporters/text/names.h"

namespace oomcast {
namespace {

std::string growth_sentence(const Evidence& growth, const Diagnosis& diagnosis) {
  const std::string_view what =
      nth(diagnosis.cause, "", "Copy-on-write, which RSS does not show, added",
          "Workers' own memory grew by", "The main process's own memory grew by",
          "Shared memory grew by", "Their memory grew by", "Kernel memory grew by", "",
          "Processes outside the watched jobs grew by",
          "Memory that no watched process accounts for grew by", "Buffers of fixed size filled by",
          "A helper process's own memory grew by", "A process with ever more threads grew by",
          "Files in a tmpfs grew by", "Pinned host memory grew by");
  return fmt::format("{} {} in {} ({}), {:.0f}% of all growth{}.", what, format_bytes(growth.bytes),
                     format_duration(diagnosis.window_seconds),
                     format_rate(growth.bytes / std::max(diagnosis.window_seconds, 1e-3)),
                     100 * growth.bytes / std::max(growth.total, 1.0),
                     diagnosis.culprit ? "; the culprit is " + describe(*diagnosis.culprit) : "");
}

std::string pinned_sentence(const Evidence& evidence) {
  return fmt::format(
      "Shared anonymous mappings, outside /dev/shm, hold about {}. That is how pinned memory "
      "shows{}.",
      format_bytes(evidence.bytes),
      evidence.kind == Evidence::Kind::pinned
          ? ""
          : ", but no GPU is seen in use, and mmap with no file looks the same");
}

std::string python_line_sentence(const Blame& blame) {
  const BlamedLine* top = blame.leading_line();
  if (top == nullptr) return "";
  return blame_sentence(blame, *top) +
         (may_be_reuse(*top) ? "; that line took the pages, and another may keep them." : ".");
}

std::string unmapped_files_sentence(const Evidence& evidence) {
  return fmt::format(
      "Files in {} hold about {}. No process maps them, so they show in no RSS, and they "
      "outlive the job.",
      evidence.text.empty() ? "a tmpfs" : printable(evidence.text), format_bytes(evidence.bytes));
}

std::string killer_sentence(const Evidence& evidence) {
  const std::string bytes = format_bytes(evidence.bytes);
  if (evidence.kind == Evidence::Kind::summed_rss) {
    return "Slurm's OverMemoryKill adds up RSS, which counts shared pages in every process: " +
           bytes + " now.";
  }
  const std::string killer = evidence.text == "ray"       ? "Ray"
                             : evidence.text == "kubelet" ? "the kubelet"
                                                          : evidence.text;
  return fmt::format("The threshold of {} is reached at {}, before the kernel's {}.", killer, bytes,
                     format_bytes(evidence.limit));
}

std::string charges_sentence(const Evidence& evidence) {
  if (evidence.kind == Evidence::Kind::unitemised) {
    return fmt::format("The cgroup is charged {} that is neither ordinary pages nor kernel memory.",
                       format_bytes(evidence.bytes));
  }
  if (evidence.kind == Evidence::Kind::page_cache) {
    return fmt::format(
        "Usage looks full, but {} of it is page cache, which the kernel takes back when needed; "
        "{} of {} is really in use.",
        format_bytes(evidence.bytes), format_bytes(evidence.total), format_bytes(evidence.limit));
  }
  return fmt::format(
      "{} of page cache waits to be written, on top of {} of {}; the kernel cannot take it back "
      "until then.",
      format_bytes(evidence.bytes), format_bytes(evidence.total), format_bytes(evidence.limit));
}

std::string sentence(const Evidence& evidence, const Diagnosis& diagnosis) {
  using enum Evidence::Kind;
  const std::string bytes = format_bytes(evidence.bytes);
  const std::string limit = format_bytes(evidence.limit);
  const std::string every = evidence.period ? " every " + format_duration(*evidence.period) : "";
  switch (evidence.kind) {
    case verbatim:
      break;
    case throttled:
      return "Throttled at memory.high (" + limit + "), which slows the job and never kills it.";
    case frozen:
      return "At its limit with the OOM killer disabled, so its processes are frozen.";
    case thrashing:
      return "Thrashing: " + bytes + " of " + limit +
             " cannot be reclaimed, and the job keeps rereading evicted pages.";
    case no_growth:
    case starting:
      return fmt::format("{} of {} is in use, with no sustained growth{}.", bytes, limit,
                         evidence.kind == starting ? " yet; the job is starting" : "");
    case growth:
      return growth_sentence(evidence, diagnosis);
    case steps:
      return "Memory steps up by " + bytes + every + ".";
    case spikes:
      return "Memory spikes by " + bytes + every + ".";
    case sawtooth:
      return "Memory rises and falls by " + bytes + every + ".";
    case level:
      return "It has levelled off at " + bytes + " of " + limit + ".";
    case plateau:
      return "It heads for a plateau near " + bytes + ", against a limit of " + limit + ".";
    case steady_peak:
      return "It peaks near " + bytes + ", against a limit of " + limit + ".";
    case buffer:
      return fmt::format("They hold {} of {}; this is no leak.", bytes,
                         format_bytes(evidence.total));
    case copies_held:
      return "Forked workers hold " + bytes + " of copies of their parent's pages.";
    case copies_estimated:
      return "The copies are an estimate.";
    case spawned_workers:
      return plural(evidence.count, "worker") +
             " so far were started without fork, and each holds its own " + bytes + ".";
    case more_children:
      return fmt::format("Child processes went from {} to {}.", evidence.count_before,
                         evidence.count);
    case more_threads:
      return fmt::format("Its threads went from {} to {}.", evidence.count_before, evidence.count);
    case more_open_files:
      return fmt::format("Its open files went from {} to {}.", evidence.count_before,
                         evidence.count);
    case unmapped_files:
      return unmapped_files_sentence(evidence);
    case pinned:
    case maybe_pinned:
      return pinned_sentence(evidence);
    case page_tables:
      return fmt::format("Page tables of watched processes are {} of its {}.", bytes,
                         format_bytes(evidence.total));
    case page_cache:
    case unwritten:
    case unitemised:
      return charges_sentence(evidence);
    case early_killer:
    case summed_rss:
      return killer_sentence(evidence);
    case counted_files:
      return "Slurm's OverMemoryKill counts " + bytes + " of cached files; this is no leak.";
    case python_line:
      return diagnosis.blame ? python_line_sentence(*diagnosis.blame) : "";
    case gc_disabled:
      return diagnosis.blame ? gc_disabled_sentence(*diagnosis.blame) : "";
    case holder:
    case no_holder:
    case heap_unread:
    case heap_gc_disabled:
      return census_sentence(evidence, diagnosis);
  }
  return evidence.text;
}

std::string sentences(const Diagnosis& diagnosis, bool with_holder) {
  std::string text;
  for (const Evidence& evidence : diagnosis.evidence) {
    if (with_holder || evidence.kind != Evidence::Kind::holder)
      text.append(text.empty() ? "" : " ").append(sentence(evidence, diagnosis));
  }
  return text;
}

}  // namespace

std::string evidence_text(const Diagnosis& diagnosis) {
  return sentences(diagnosis, true);
}

std::string observations_text(const Diagnosis& diagnosis) {
  return sentences(diagnosis, false);
}

}  // namespace oomcast
