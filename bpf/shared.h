// Records that the probes send to user space. Compiled as BPF C and as C++.
#pragma once

#include <linux/types.h>

enum {
  OC_COMM_LEN = 16,
  OC_NAME_LEN = 256,   // one cgroup name, NAME_MAX + 1
  OC_PATH_LEN = 1024,  // power of two
  OC_MAX_CPUS = 2048,
  OC_MAX_PIDS = 1 << 22,
};

enum oc_mapping_call { OC_MMAP, OC_MUNMAP, OC_MREMAP, OC_BRK, OC_MAPPING_CALLS };

enum oc_task_flag {
  OC_FORKED = 1 << 0,  // no exec since the fork
  OC_COUNTED_FROM_FORK = 1 << 1,
  OC_WORKER_HANDLERS = 1 << 2,  // has the signal handlers that a DataLoader worker installs
  OC_SPAWNED_RANK = 1 << 3,     // has the parent-death signal that torch.multiprocessing.spawn sets
  OC_FLUSHES_COUNTED = 1 << 4,
  OC_MAY_REPEAT = 1 << 5,  // its main thread has exited, so the table lists it once for each other
};

enum oc_loss { OC_LOST_LIFECYCLE, OC_LOST_KILL, OC_LOST_STORAGE, OC_LOSSES };

struct oc_counters {
  __u64 cow_pages;
  __u64 inherited_pages;  // anonymous pages shared with the parent at fork; 0 after exec
  __u64 calls[OC_MAPPING_CALLS];
  __u64 bytes[OC_MAPPING_CALLS];
};

struct oc_task_state {
  // Of this thread: one more than its fault count while a write-protect fault is open, else 0.
  __u64 open_fault;
  // Of this thread: while it holds the mmap lock in a mapping call, one more than the size of its
  // address space (for brk, the end of its heap) when it took it, else 0.
  __u64 open_mapping;
  // The rest is kept on the thread-group leader only.
  struct oc_counters counters;
  __u64 brk;
  __u64 max_rss_before_exec;
  __u64 max_rss_seen;
  __u64 counted_from_fork;
};

// How often the hooks have run on one CPU. It fills a cache line.
struct oc_cpu_runs {
  __u64 cow;
  __u64 wake_at;  // when `cow` reaches this, the agent is woken and it is set to 0
  __u64 mappings;
  __u64 events;
  __u64 padding[4];
};

struct oc_memory {
  __u64 file_pages;
  __u64 anon_pages;
  __u64 swap_pages;
  __u64 shmem_pages;
  __u64 max_rss_pages;
  __u64 code_pages;
  __u64 page_table_bytes;
};

struct oc_faults {
  __u64 minor_count;
  __u64 major_count;
  __u64 tlb_flushes;
};

// One process, with its threads' counts summed.
struct oc_task {
  __u64 start_ns;
  __u64 parent_start_ns;
  __u64 cgroup_id;
  __u64 exec_id;
  __s32 pid;
  __s32 parent_pid;
  __u32 flags;
  __s16 oom_score_adj;
  __u16 threads;
  __u32 uid;
  __u32 padding;
  char comm[OC_COMM_LEN];
  struct oc_memory memory;
  struct oc_faults faults;
  struct oc_counters counters;
};

// Cgroup names from the leaf up, each ending in NUL.
struct oc_path {
  __u64 length;
  char names[OC_PATH_LEN + OC_NAME_LEN];
};

// The task iterator writes this, cut after `path.length` bytes of names.
struct oc_table_row {
  struct oc_task task;
  struct oc_path path;
};

enum oc_event_type { OC_FORK, OC_EXEC, OC_RENAME, OC_EXIT };

struct oc_event {
  __u64 time_ns;
  __u64 type;
  struct oc_task task;
};

enum oc_reclaim { OC_RECLAIM_UNKNOWN, OC_RECLAIM_CGROUP, OC_RECLAIM_HOST };

struct oc_kill {
  __u64 time_ns;
  __u64 limit_pages;  // of the victim's fullest limited cgroup level; 0 if it has none
  __u64 usage_pages;
  __s32 level;        // depth of that level, the root being 0
  __s32 trigger_tid;  // the thread whose allocation failed
  __s32 trigger_pid;
  __u16 last_reclaim;  // enum oc_reclaim: what that thread tried to free before it killed
  __u16 group_level;   // the deepest at or above the victim with memory.oom.group; 0 if none has
  __u64 signal;        // 0 for the kernel's kill; else what the process `trigger_pid` sent
  char sender[OC_COMM_LEN];
  struct oc_table_row victim;
};
