#include <fmt/core.h>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/model/advice_kinds.h"
#include "exporters/text/advice.h"
#include "exporters/text/blame.h"
#include "exporters/text/holders.h"
#include "exporters/text/names.h"

namespace oomcast {
namespace {

std::string every(const Remedy& remedy) {
  return remedy.period ? " every " + format_duration(*remedy.period) : "";
}

std::string culprit_or(const Diagnosis& diagnosis, const char* otherwise) {
  return diagnosis.culprit ? describe(*diagnosis.culprit) : otherwise;
}

std::string how_to_avoid_copies(const Remedy& remedy) {
  if (!remedy.uses.python) return "do not write, after a fork, to the memory that it shares.";
  return fmt::format(
      "keep {} in NumPy arrays, Arrow or one serialized buffer, not in Python lists or dicts, "
      "whose reference counts dirty every page read.",
      remedy.uses.loader ? "the dataset" : "what the children read");
}

std::string none_needed_sentence(const Remedy& remedy, Cause cause) {
  if (cause == Cause::none) return "None needed.";
  if (cause == Cause::page_cache) return "None needed: this is not a leak.";
  if (cause == Cause::cow)
    return "None needed at this limit. To save the copies, " + how_to_avoid_copies(remedy);
  if (cause == Cause::buffer_filling) return "None needed: the full buffer fits.";
  if (remedy.bytes > 0)
    return "None needed: the growth ends near " + format_bytes(remedy.bytes) + ".";
  if (cause == Cause::tmpfs_files)
    return "None needed while it stays level, but the job's files stay in memory after it: move "
           "them to a disk, or delete them if they are not needed.";
  return "None needed while it stays level.";
}

std::string what_fits(const Remedy& remedy, const Diagnosis& diagnosis) {
  const int32_t workers = diagnosis.workers_that_fit.value_or(0);
  if (workers == 0)
    return remedy.uses.loader ? "only num_workers=0 fits this limit" : "no worker fits this limit";
  return fmt::format("{}{} fit{} this limit", plural(workers, "worker"),
                     remedy.per_rank ? " a rank" : "", workers == 1 ? "s" : "");
}

// Beside another remedy, it only says where to look.
std::string find_holder_sentence(const Remedy& remedy, const Diagnosis& diagnosis) {
  const char* lead = diagnosis.remedies.size() > 1
                         ? "What keeps the memory is not known"
                         : "No remedy is known, because the holder of the memory is not known";
  if (diagnosis.cause == Cause::shared_memory) return std::string(lead) + ".";
  return fmt::format("{}: {}.", lead,
                     remedy.uses.python
                         ? "look for a list, dict, cache or queue that is never emptied"
                         : "a heap profiler, such as heaptrack, can find it");
}

std::string shared_memory_sentence(const Remedy& remedy) {
  using enum Remedy::Kind;
  if (remedy.kind == release_batches) {
    return "A batch from a worker stays in shared memory while anything refers to a part of it: "
           "keep a .clone() of the small part that is needed, and drop each batch once it has been "
           "used.";
  }
  if (remedy.kind == release_shared) {
    return "Shared memory stays until it is unmapped, closed and unlinked: release each segment "
           "when it has been used.";
  }
  if (remedy.kind == delete_files) {
    return fmt::format(
        "Write the job's files to a disk in place of {}, or have it delete each one once it has "
        "been used. If they wait to be read, make their writer wait.",
        remedy.text.empty() ? "the tmpfs" : printable(remedy.text));
  }
  if (remedy.kind == release_mappings) {
    return "Close each mapping, or free each pinned buffer, when it has been used, or reuse a few.";
  }
  if (remedy.kind == release_pinned && !remedy.uses.torch)
    return "Free each pinned buffer when it has been used, or reuse a few.";
  if (remedy.kind == release_pinned) {
    return fmt::format(
        "Keep fewer pinned tensors, or reuse a few buffers: PyTorch rounds each up to a power of "
        "two, and keeps those that are freed.{}",
        remedy.uses.loader ? " If they are batches that you do not keep, set pin_memory=False."
                           : "");
  }
  return fmt::format(
      "A full /dev/shm ends in a bus error or an exception, not an OOM kill. If the job needs this "
      "much, {}enlarge it with Docker's --shm-size or a memory-backed emptyDir.",
      remedy.uses.loader ? "lower prefetch_factor or num_workers, or " : "");
}

std::string count_sentence(const Remedy& remedy) {
  using enum Remedy::Kind;
  const std::string pace = remedy.period ? " More are started" + every(remedy) + "." : "";
  if (remedy.kind == reuse_loader) {
    return "Build each DataLoader once and reuse it: with persistent_workers=True, every new one "
           "that is still referenced keeps its workers." +
           pace;
  }
  return fmt::format("Stop and join each {} when its work is done, or reuse one pool of them.{}",
                     remedy.kind == end_threads ? "thread" : "child process", pace);
}

std::string helper_sentence(const Diagnosis& diagnosis) {
  return fmt::format(
      "If {} is fed faster than it works, make the job wait for it. Otherwise restart it now "
      "and then, once it has written out what it holds, or turn it off if it is not needed.",
      culprit_or(diagnosis, "the helper"));
}

std::string neighbour_sentence(const Remedy& remedy, const Diagnosis& diagnosis) {
  // Stopping the other process, or limiting it while it runs, would lose its work.
  const std::string lead = "Run the job elsewhere, or ask the owner of " +
                           culprit_or(diagnosis, "the other process") + " to start it next time ";
  if (remedy.kind == Remedy::Kind::lower_neighbour_limit)
    return lead + "with a lower memory limit than " + format_bytes(remedy.bytes) + ".";
  if (remedy.kind == Remedy::Kind::move_neighbour)
    return lead + "outside the limit that it shares with the job.";
  return lead + "with a memory limit of its own.";
}

std::string sizing_sentence(const Remedy& remedy, const Diagnosis& diagnosis) {
  using enum Remedy::Kind;
  const std::string bytes = format_bytes(remedy.bytes);
  if (remedy.kind == shrink_buffer)
    return "Make the buffer smaller if the job can do with less of it.";
  if (remedy.kind == ask_for) return "To run it unchanged, ask for " + bytes + ".";
  if (remedy.kind == over_node) return "Unchanged, it needs more than this node's " + bytes + ".";
  if (remedy.kind == share_dataset) {
    return "Every spawned worker gets its own copy of the dataset: keep it in shared storage (a "
           "memory-mapped file, Arrow or shared tensors). As it is, " +
           what_fits(remedy, diagnosis) + ".";
  }
  return fmt::format("As it is, each worker settles {} {}, so {}.",
                     remedy.kind == workers_settle_near ? "near" : "at no more than", bytes,
                     what_fits(remedy, diagnosis));
}

std::string cycle_sentence(const Remedy& remedy) {
  const std::string bytes = format_bytes(remedy.bytes);
  if (remedy.kind == Remedy::Kind::find_step) {
    return fmt::format(
        "Look at what the job does{}, such as a checkpoint or validation: it keeps {} each time.",
        every(remedy), bytes);
  }
  return fmt::format(
      "The kill comes at a spike, before the floor reaches the limit: shrink the {} that is "
      "taken{}, as for evaluation or a checkpoint, and stop the floor rising.",
      bytes, remedy.period ? every(remedy) : " now and then");
}

// For memory that the kernel holds for the job.
std::string kernel_sentence(Remedy::Kind kind) {
  using enum Remedy::Kind;
  if (kind == avoid_sparse_mmap)
    return "Sparse reads of a huge mapping leave page tables behind: read with pread, not mmap.";
  if (kind == sync_writes)
    return "Write large files in pieces with an fsync after each, or to a faster file system.";
  if (kind == inspect_huge_pages)
    return "Look for hugetlb pages (HugetlbPages in /proc/PID/status), or a driver's memory.";
  if (kind == drop_file_pages)
    return "Unmap each file once it is read or written, and drop it from the cache with "
           "posix_fadvise(POSIX_FADV_DONTNEED); or ask for a --mem that holds the files too.";
  return "No remedy is known. Look for driver memory, sockets and pipes, or ask slabtop.";
}

// The kinds that start with `try_` give a clause, which remedy_text puts in a list.
std::string sentence(const Remedy& remedy, const Diagnosis& diagnosis) {
  using enum Remedy::Kind;
  switch (remedy.kind) {
    case verbatim:
      break;
    case none_needed:
      return none_needed_sentence(remedy, diagnosis.cause);
    case too_early:
      return "Nothing to change so far. It is too early to say whether the job fits.";
    case find_allocation:
      return "No steady growth led up to the kill. Look for one large allocation, such as loading "
             "a dataset or a checkpoint, or raise the limit.";
    case raise_limit:
      return "The job makes little progress and may hang for long: raise its limit. A restart "
             "loses all since its last checkpoint.";
    case avoid_copies:
      return "To stop the copies, " + how_to_avoid_copies(remedy);
    case shrink_buffer:
    case over_node:
    case ask_for:
    case workers_settle_near:
    case workers_settle_below:
    case share_dataset:
      return sizing_sentence(remedy, diagnosis);
    case shrink_spike:
    case find_step:
      return cycle_sentence(remedy);
    case release_batches:
    case release_shared:
    case delete_files:
    case release_pinned:
    case release_mappings:
    case enlarge_shm:
      return shared_memory_sentence(remedy);
    case reuse_loader:
    case end_children:
    case end_threads:
      return count_sentence(remedy);
    case close_files:
      return "Close each file when it has been used.";
    case restart_helper:
      return helper_sentence(diagnosis);
    case avoid_sparse_mmap:
    case sync_writes:
    case inspect_huge_pages:
    case drop_file_pages:
    case inspect_kernel_memory:
      return kernel_sentence(remedy.kind);
    case limit_neighbour:
    case move_neighbour:
    case lower_neighbour_limit:
      return neighbour_sentence(remedy, diagnosis);
    case suspect_copies:
      return "No copy-on-write figures are known for the workers; suspect that first.";
    case find_unwatched:
      return "No remedy is known. Look for many small or short-lived processes beside the job.";
    case enable_gc:
      return enable_gc_sentence(diagnosis.cause == Cause::worker_growth);
    case fits_until_end:
      return fmt::format("It fits until the job ends, in {}. A longer job would run out.",
                         format_duration(remedy.period.value_or(0)));
    case last_until_end:
      return fmt::format("To last until the job's time limit, in {}, ask for {}.",
                         format_duration(remedy.period.value_or(0)),
                         mem_text(remedy.bytes, {.hpc_job = "any"}));
    case release_holder:
    case find_native:
      return census_remedy(remedy, diagnosis);
    case find_holder:
      return find_holder_sentence(remedy, diagnosis);
    case try_bounded_cache:
      return "bound any cache in the Dataset (persistent_workers=False is a stopgap)";
    case try_smaller_blocks:
      return "if each worker holds Parquet or Arrow blocks, use smaller shards or fewer workers";
    case try_enabling_gc:
      return "if the trainer calls gc.disable(), call gc.enable() in worker_init_fn";
  }
  return remedy.text;
}

void append(std::string& text, std::string_view separator, const std::string& more) {
  text.append(text.empty() ? "" : separator).append(more);
}

}  // namespace

std::string remedy_text(const Diagnosis& diagnosis) {
  std::string text;
  std::string clauses;
  for (const Remedy& remedy : diagnosis.remedies) {
    const bool is_clause = remedy.kind >= Remedy::Kind::try_bounded_cache;
    append(is_clause ? clauses : text, is_clause ? "; " : " ", sentence(remedy, diagnosis));
  }
  if (!clauses.empty())
    append(text, " ",
           "What keeps the memory is not known. Try the usual causes in order: " + clauses + ".");
  return text;
}

}  // namespace oomcast
