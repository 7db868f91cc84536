// Every kind of evidence and of remedy. The comment on each says which figures it sets.
#pragma once

#include "agent/model/advice.h"

namespace oomcast {

enum class Evidence::Kind : uint8_t {
  verbatim,          // `text`, from a stored kill report
  throttled,         // memory.high is `limit`
  frozen,            // at the limit, with the OOM killer disabled
  thrashing,         // `bytes` of `limit` cannot be reclaimed
  no_growth,         // `bytes` of `limit` are in use
  starting,          // the same, during start-up
  growth,            // the cause accounts for `bytes` of the `total` growth
  steps,             // of `bytes`, every `period` if they are regular
  spikes,            // likewise
  sawtooth,          // likewise
  level,             // growth has stopped at `bytes` of `limit`
  plateau,           // growth will stop at `bytes`, to compare with `limit`
  steady_peak,       // each cycle peaks at `bytes`, to compare with `limit`
  buffer,            // fixed buffers hold `bytes` of their `total` size
  copies_held,       // workers hold `bytes` of copied pages
  copies_estimated,  // copied pages were estimated, not counted
  spawned_workers,   // `count` workers that were not forked hold `bytes` each
  more_children,     // child processes went from `count_before` to `count`
  more_threads,      // the culprit's threads, likewise
  more_open_files,   // the culprit's file descriptors, likewise
  unmapped_files,    // hold `bytes`, mostly in the folder `text`
  pinned,            // shared anonymous mappings hold `bytes`, in a process that uses a GPU
  maybe_pinned,      // the same, where no GPU is known to be in use
  page_tables,       // are `bytes` of the `total` kernel memory
  page_cache,        // is `bytes`, and all else is `total` of `limit`
  unwritten,         // `bytes` of page cache wait to be written, and all else is `total` of `limit`
  unitemised,        // `bytes` of the cgroup's total are in no line of memory.stat
  early_killer,      // `text` acts at `bytes`, short of the `limit`
  summed_rss,        // Slurm adds up RSS, to `bytes`
  counted_files,     // `bytes` of what Slurm counts are pages of files
  python_line,       // the diagnosis's largest blamed line explains the cause
  gc_disabled,       // in the processes that grow; the diagnosis's blame lists them
  holder,            // the diagnosis's first holder
  no_holder,         // the diagnosis's unowned memory
  heap_unread,       // `text` says why there is no census
  heap_gc_disabled,  // the census found the collector disabled
};

enum class Remedy::Kind : uint8_t {
  verbatim,         // `text`, from a stored kill report
  none_needed,      // `bytes` is where growth ends, if it still goes on
  too_early,        // nothing needs changing so far, but the job is not known to fit
  find_allocation,  // the kill came with no growth before it
  shrink_buffer,
  raise_limit,
  avoid_copies,
  over_node,             // it needs more than the node's `bytes`
  ask_for,               // a limit of `bytes`
  workers_settle_near,   // `bytes` each, so use fewer
  workers_settle_below,  // the same, where `bytes` is only an upper bound
  share_dataset,
  shrink_spike,     // of `bytes`, every `period` if it is regular
  find_step,        // what keeps `bytes` more every `period`
  release_batches,  // that the trainer keeps
  release_shared,   // shared memory other than batches
  delete_files,     // in the tmpfs folder `text`
  release_pinned,
  release_mappings,  // that are shared and anonymous, and may be pinned
  enlarge_shm,
  reuse_loader,  // a new one comes every `period`, if that is regular
  end_children,  // likewise
  end_threads,   // likewise
  close_files,
  restart_helper,
  avoid_sparse_mmap,
  inspect_kernel_memory,
  limit_neighbour,        // which has no limit
  move_neighbour,         // which shares the job's limit
  lower_neighbour_limit,  // whose limit is `bytes`
  suspect_copies,
  sync_writes,
  inspect_huge_pages,
  drop_file_pages,  // which Slurm counts
  find_unwatched,
  enable_gc,
  fits_until_end,  // the job's time limit comes in `period`
  last_until_end,  // with a limit of `bytes`; likewise
  release_holder,  // the diagnosis's first; the change depends on how it keeps its objects
  find_native,     // no Python object holds the growth, and no library is known to
  // From here on, what is said for want of a known holder.
  find_holder,  // no remedy is known
  // Common causes in DataLoader workers, which look alike from outside.
  try_bounded_cache,
  try_smaller_blocks,
  try_enabling_gc,
};

}  // namespace oomcast
